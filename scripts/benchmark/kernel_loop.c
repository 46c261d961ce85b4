// Launches kernels of about a millisecond, with two inputs and an output, and waits after each.
// usage: kernel_loop one-kernel|two-kernels|two-queues LAUNCHES
#include "setup.h"
#include <string.h>
#include <time.h>

enum { ITEMS = 4096, KERNEL_US = 1000 };

static const char *SOURCE =
    "kernel void sum(global const float *a, global const float *b, global float *out, int n) {\n"
    "    float x = a[get_global_id(0)], y = b[get_global_id(0)];\n"
    "    while (n--) x = x * 0.5f + y;\n"
    "    out[get_global_id(0)] = x;\n"
    "}\n";

static struct env env;
static cl_kernel kernels[2];

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

// The kernel's own time, from the device, so that every tracer is given the same work.
static double kernel_us(cl_command_queue queue, cl_int steps)
{
    const size_t items = ITEMS;
    double least = 1e9;
    for (int i = 0; i < 2; i++)
        CHECK(clSetKernelArg(kernels[i], 3, sizeof steps, &steps));
    for (int i = 0; i < 10; i++) {
        cl_event event;
        cl_ulong start, end;
        CHECK(
            clEnqueueNDRangeKernel(queue, kernels[i % 2], 1, NULL, &items, NULL, 0, NULL, &event));
        CHECK(clFinish(queue));
        CHECK(
            clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
        CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        CHECK(clReleaseEvent(event));
        least = (double)(end - start) / 1e3 < least ? (double)(end - start) / 1e3 : least;
    }
    return least;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    env = env_open();
    static float ones[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        ones[i] = 1;
    cl_mem buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = clCreateBuffer(env.context, CL_MEM_COPY_HOST_PTR, sizeof ones, ones, NULL);
    for (int i = 0; i < 2; i++) {
        kernels[i] = kernel_from(&env, SOURCE, "sum");
        for (int argument = 0; argument < 3; argument++)
            CHECK(clSetKernelArg(kernels[i], argument, sizeof(cl_mem), &buffers[argument]));
    }
    const cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue timer =
        clCreateCommandQueueWithProperties(env.context, env.device, profiling, NULL);
    cl_int steps = 100;
    for (int i = 0; i < 5; i++)
        steps = (cl_int)(steps * KERNEL_US / kernel_us(timer, steps)) + 1;
    const double own_us = kernel_us(timer, steps);
    if (strcmp(argv[1], "two-queues") != 0)
        CHECK(clReleaseCommandQueue(timer));

    const long launches = strtol(argv[2], NULL, 10);
    const int alternates = !strcmp(argv[1], "two-kernels");
    const size_t items = ITEMS;
    const double start = now_us();
    for (long i = 0; i < launches; i++) {
        if (alternates && i % 2) // from another line, so that no check covers both
            CHECK(clEnqueueNDRangeKernel(env.queue, kernels[1], 1, NULL, &items, NULL, 0, NULL,
                                         NULL));
        else
            CHECK(clEnqueueNDRangeKernel(env.queue, kernels[0], 1, NULL, &items, NULL, 0, NULL,
                                         NULL));
        CHECK(clFinish(env.queue));
    }
    // The calibration misses a little each time, so this is scaled to a kernel of just 1 ms.
    printf("%.1f us/launch\n", (now_us() - start) / (double)launches - own_us + KERNEL_US);
    return 0;
}
