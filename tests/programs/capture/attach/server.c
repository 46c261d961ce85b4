// A server to attach to. It prints "ready", and "done" if it ends with nothing wrong.
//   server serve    a line of input is a request: leak, clean, old, fork, hang, unhooked or exit
//   server busy     four threads use OpenCL, malloc, dlopen and vector registers until input ends
//   server compute  one thread, never in a system call, until SIGUSR1
//   server loader   it never leaves a callback from the dynamic linker until input ends
//   server epoll|sleep|pause    it waits in that call, which only SIGUSR1 may interrupt
#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_context context;
static volatile sig_atomic_t should_end;

static void require(int holds, const char *what)
{
    if (!holds) {
        printf("harmed: %s\n", what);
        exit(1);
    }
}

static void end(int number)
{
    should_end = number;
}

static void open_device(void)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

static void handle_request(int leaks)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL); // SITE
    require(buffer && !clRetainMemObject(buffer) && !clReleaseMemObject(buffer), "OpenCL");
    if (!leaks)
        clReleaseMemObject(buffer);
}

static void serve(void)
{
    cl_mem older = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
    for (char line[32]; fgets(line, sizeof line, stdin); puts("ok")) {
        if (!strcmp(line, "old\n")) {
            clRetainMemObject(older);
            clReleaseMemObject(older);
            clReleaseMemObject(older);
        } else if (!strcmp(line, "fork\n")) {
            int status = 0;
            if (!fork()) {
                handle_request(1);
                _exit(0);
            }
            require(wait(&status) > 0 && !status, "child");
        } else if (!strcmp(line, "unhooked\n")) {
            Dl_info function;
            dladdr(clRetainMemObject, &function);
            require(strstr(function.dli_fname, "libOpenCL") != NULL, "the GOT was not restored");
        } else if (!strcmp(line, "hang\n")) {
            cl_event never_set = clCreateUserEvent(context, NULL);
            puts("ok");
            clWaitForEvents(1, &never_set);
        } else if (!strcmp(line, "exit\n")) {
            _exit(3);
        } else {
            handle_request(!strcmp(line, "leak\n"));
        }
    }
}

// Its sums live in vector registers, and errno is never set.
static void compute(long rounds)
{
    double once = 0, twice = 0;
    errno = 77;
    for (long round = 0; round < rounds; round++) {
        once += 1;
        twice += 2;
    }
    require(once == (double)rounds && twice == 2 * once && *(volatile int *)&errno == 77, "sums");
}

static void *work(void *kind)
{
    while (!should_end) {
        handle_request(0);
        for (size_t size = 16; size < 1 << 18; size *= 4) {
            void *volatile block = malloc(size);
            free(block);
        }
        compute(20000);
        if (kind && rand() % 500 == 0)
            dlclose(dlopen("libresolv.so.2", RTLD_NOW));
    }
    return NULL;
}

static int wait_in_loader(struct dl_phdr_info *info, size_t size, void *data)
{
    return getchar() == EOF;
}

int main(int count, char **arguments)
{
    const char *mode = arguments[1];
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGUSR1, end);
    if (!strcmp(mode, "serve") || !strcmp(mode, "busy"))
        open_device();
    puts("ready");
    if (!strcmp(mode, "serve")) {
        serve();
    } else if (!strcmp(mode, "busy")) {
        pthread_t threads[4];
        for (long i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, work, (void *)(long)!i);
        require(getchar() == EOF && !ferror(stdin), "read");
        should_end = 1;
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    } else if (!strcmp(mode, "compute")) {
        while (!should_end)
            compute(10000000);
    } else if (!strcmp(mode, "loader")) {
        dl_iterate_phdr(wait_in_loader, NULL);
    } else {
        struct epoll_event event;
        if (!strcmp(mode, "epoll"))
            epoll_wait(epoll_create1(0), &event, 1, -1);
        else if (!strcmp(mode, "sleep"))
            sleep(1000);
        else
            pause();
        require(should_end, "the wait was interrupted");
    }
    puts("done");
    return 0;
}
