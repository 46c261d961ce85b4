// Keeps 1 MiB of host memory in each iteration, allocated in the way that the argument names, and
// allocates and frees several times as much. A second argument has it killed at the end.
#include "setup.h"

#include <signal.h>
#include <string.h>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

enum { ITERATIONS = 80, BLOCKS = 128, BLOCK_BYTES = MIB / BLOCKS };

static void *volatile latest;

static void use(void *memory, size_t bytes)
{
    latest = memset(memory, 1, bytes);
}

static void keep_blocks(cl_event, cl_int, void *)
{
    for (int i = 0; i < BLOCKS; i++)
        use(malloc(BLOCK_BYTES), BLOCK_BYTES); // MALLOC
}

static void keep(const std::string &way, const struct env *env)
{
    if (way == "new") {
        for (int i = 0; i < BLOCKS; i++)
            use(new char[BLOCK_BYTES], BLOCK_BYTES); // NEW
    } else if (way == "realloc") {
        for (int i = 0; i < BLOCKS; i++)
            use(realloc(malloc(BLOCK_BYTES / 2), BLOCK_BYTES), BLOCK_BYTES); // REALLOC
    } else if (way == "mmap") {
        void *pages = mmap(NULL, 3 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0); // MMAP
        munmap((char *)pages + MIB / 2, 2 * MIB);
        use(pages, MIB / 2);
        use((char *)pages + 5 * MIB / 2, MIB / 2);
    } else if (way == "thread") {
        std::thread(keep_blocks, nullptr, 0, nullptr).join();
    } else if (way == "callback") {
        cl_event idle = hold(env, env->queue), marker;
        CHECK(clEnqueueMarkerWithWaitList(env->queue, 0, NULL, &marker));
        CHECK(clSetEventCallback(marker, CL_COMPLETE, keep_blocks, NULL));
        resume(idle);
        CHECK(clReleaseEvent(marker));
    }
}

int main(int count, char **arguments)
{
    struct env env = env_open();
    cl_kernel kernel = build_kernel(&env);
    cl_mem values = make_buffer(&env, 4 * KIB);
    CHECK(clSetKernelArg(kernel, 0, sizeof values, &values));
    const size_t items = 64;
    for (int pass = 0; pass < ITERATIONS; pass++) {
        CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL)); // LAUNCH
        if (!strcmp(arguments[1], "build") && pass % 4 == 0)
            CHECK(clReleaseProgram(build_program(&env)));
        keep(arguments[1], &env);
        CHECK(clFinish(env.queue));
        for (int i = 0; i < 4 * BLOCKS; i++)
            delete[] (char *)(latest = new char[BLOCK_BYTES]);
        usleep(5000);
    }
    if (count > 2)
        raise(SIGKILL);
    CHECK(clReleaseMemObject(values));
    CHECK(clReleaseKernel(kernel));
    env_close(&env);
}
