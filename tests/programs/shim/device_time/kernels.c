// usage: kernels mixed|unwaited|backlog|threads|slower-kernel|slower-driver|slower-host
#include "setup.h"
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

enum { ITEMS = 64, BYTES = 4 << 20 };

static const char *SOURCE = "void spin(global float *out, int steps) {\n"
                            "    float x = out[get_global_id(0)];\n"
                            "    while (steps--) x = x * 0.5f + 1;\n"
                            "    out[get_global_id(0)] = x;\n"
                            "}\n"
                            "kernel void heavy(global float *out, int n) { spin(out, n); }\n"
                            "kernel void light(global float *out, int n) { spin(out, n); }\n";

static struct env env;
static cl_kernel heavy, light;
static cl_mem buffer;
static const size_t items = ITEMS;
static char host[BYTES];

#define LAUNCH(kernel, count, after, event)                                                        \
    CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &items, &items, count, after, event))

static void set_steps(cl_kernel kernel, cl_int steps)
{
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clSetKernelArg(kernel, 1, sizeof steps, &steps));
}

// Prints the time of its one write, as the driver gave it.
static void mixed(void)
{
    for (int i = 0; i < 3; i++) {
        LAUNCH(heavy, 0, NULL, NULL);
        LAUNCH(light, 0, NULL, NULL);
        LAUNCH(light, 0, NULL, NULL);
        CHECK(clEnqueueReadBuffer(env.queue, buffer, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    }
    const cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue own =
        clCreateCommandQueueWithProperties(env.context, env.device, profiling, NULL);
    cl_event event;
    cl_ulong start, end;
    CHECK(clEnqueueWriteBuffer(own, buffer, CL_FALSE, 0, BYTES, host, 0, NULL, &event));
    CHECK(clReleaseCommandQueue(own));
    CHECK(clWaitForEvents(1, &event));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    CHECK(clReleaseEvent(event));
    printf("%lu\n", end - start);
}

static void wake(cl_event event, cl_int status, void *semaphore)
{
    sem_post(semaphore);
}

// Only a callback tells it that the launch has finished. Another launch never starts.
static void unwaited(void)
{
    static sem_t done;
    sem_init(&done, 0, 0);
    cl_event event, gate = clCreateUserEvent(env.context, NULL);
    LAUNCH(heavy, 0, NULL, &event);
    CHECK(clSetEventCallback(event, CL_COMPLETE, wake, &done));
    LAUNCH(light, 1, &gate, NULL);
    CHECK(clFlush(env.queue));
    sem_wait(&done);
    usleep(20000);
    exit(0);
}

static void backlog(void)
{
    cl_event gate = clCreateUserEvent(env.context, NULL);
    for (int i = 0; i < 3000; i++)
        LAUNCH(light, !i, i ? NULL : &gate, NULL);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(env.queue));
    CHECK(clReleaseEvent(gate));
}

static void *launch_and_finish(void *unused)
{
    for (int i = 0; i < 200; i++) {
        LAUNCH(light, 0, NULL, NULL);
        CHECK(clFinish(env.queue));
    }
    return unused;
}

static void threads(void)
{
    pthread_t others[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&others[i], NULL, launch_and_finish, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(others[i], NULL);
}

// A faulty driver gets slower with each event that is kept.
static void slow_down(const char *how)
{
    static cl_event kept[100];
    const int keeps_events = !strcmp(how, "slower-driver");
    for (int i = 0; i < 100; i++) {
        set_steps(heavy, strcmp(how, "slower-kernel") ? 1 : 100 + 1000 * i);
        LAUNCH(heavy, 0, NULL, keeps_events ? &kept[i] : NULL);
        CHECK(clFinish(env.queue));
        if (!strcmp(how, "slower-host"))
            usleep(150 * i);
    }
}

int main(int argc, char **argv)
{
    env = env_open();
    heavy = kernel_from(&env, SOURCE, "heavy");
    light = kernel_from(&env, SOURCE, "light");
    buffer = clCreateBuffer(env.context, CL_MEM_COPY_HOST_PTR, BYTES, host, NULL);
    set_steps(heavy, 300000);
    set_steps(light, 1);
    if (!strcmp(argv[1], "mixed"))
        mixed();
    else if (!strcmp(argv[1], "unwaited"))
        unwaited();
    else if (!strcmp(argv[1], "backlog"))
        backlog();
    else if (!strcmp(argv[1], "threads"))
        threads();
    else
        slow_down(argv[1]);
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(heavy));
    CHECK(clReleaseKernel(light));
    env_close(&env);
    return 0;
}
