// Creates buffers through many different stacks, and prints its peak resident memory.
//
//   many_stacks STACKS BUFFERS_PER_THREAD THREADS [leak]
#define CL_TARGET_OPENCL_VERSION 300
#include "../../tests/programs/cases/setup.h"

#include <pthread.h>
#include <string.h>

enum { PATH_BITS = 20 };

static struct env env;
static long stacks, buffers, threads;

// Each bit of `path` picks one of two call sites, which the nops keep apart.
__attribute__((noinline)) static cl_mem create_along(long path, int bits)
{
    if (!bits)
        return make_buffer(&env, 64);
    cl_mem buffer;
    if (path & 1) {
        __asm__ volatile("nop");
        buffer = create_along(path >> 1, bits - 1);
        __asm__ volatile("nop");
    } else {
        buffer = create_along(path >> 1, bits - 1);
        __asm__ volatile("nop; nop");
    }
    return buffer;
}

static void *work(void *leak)
{
    static _Atomic long next_path;
    for (long i = 0; i < buffers; i++) {
        cl_mem buffer = create_along(next_path++ % stacks, PATH_BITS);
        if (!leak)
            CHECK(clReleaseMemObject(buffer));
    }
    return NULL;
}

static void print_peak_memory(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strstr(line, "VmHWM"))
            fputs(line, stdout);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    stacks = atol(argv[1]);
    buffers = atol(argv[2]);
    threads = atol(argv[3]);

    env = env_open();
    pthread_t workers[threads];
    for (long i = 0; i < threads; i++)
        CHECK(pthread_create(&workers[i], NULL, work, argv[4]));
    for (long i = 0; i < threads; i++)
        pthread_join(workers[i], NULL);
    print_peak_memory();
    env_close(&env);
    return 0;
}
