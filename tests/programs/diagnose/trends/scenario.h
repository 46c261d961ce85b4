// Each program here holds several scenarios, faulty and correct. Its argument names the one to run.
#ifndef SCENARIO_H
#define SCENARIO_H

#include "setup.h"

#include <signal.h>
#include <string.h>
#include <time.h>

struct scenario {
    const char *name;
    void (*run)(void);
};

// clang-format off
#define SCENARIO(function) {#function, function}
// clang-format on
#define RUN_SCENARIO(list) run_scenario(argc, argv, list, sizeof(list) / sizeof *(list))

static struct env env;
static cl_kernel kernel;
static cl_mem output;
static cl_int status;
static const size_t FEW_ITEMS = 64;

static inline cl_kernel kernel_with(const char *source, const char *name, cl_mem argument)
{
    cl_kernel made = kernel_from(&env, source, name);
    CHECK(clSetKernelArg(made, 0, sizeof argument, &argument));
    return made;
}

static inline void launch(cl_kernel which, size_t items, cl_event *event)
{
    CHECK(clEnqueueNDRangeKernel(env.queue, which, 1, NULL, &items, &FEW_ITEMS, 0, NULL, event));
}

static inline void fill(cl_mem buffer, size_t offset, size_t bytes, cl_event *event)
{
    const cl_int one = 1;
    CHECK(clEnqueueFillBuffer(env.queue, buffer, &one, sizeof one, offset, bytes, 0, NULL, event));
}

static inline void finish(void)
{
    CHECK(clFinish(env.queue));
}

static inline void step(void)
{
    launch(kernel, FEW_ITEMS, NULL);
    finish();
}

static inline void pause_us(long microseconds)
{
    nanosleep(&(struct timespec){0, microseconds * 1000}, NULL);
}

static inline int run_scenario(int argc, char **argv, const struct scenario *list, size_t count)
{
    for (size_t i = 0; argc == 2 && i < count; i++) {
        if (strcmp(argv[1], list[i].name))
            continue;
        env = env_open();
        output = make_buffer(&env, 4 * KIB);
        kernel = kernel_with("kernel void mark(global int *v) { v[0] = 1; }", "mark", output);
        list[i].run();
        CHECK(clReleaseKernel(kernel));
        CHECK(clReleaseMemObject(output));
        env_close(&env);
        return 0;
    }
    return 98;
}

#endif
