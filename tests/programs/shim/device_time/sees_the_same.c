// Prints what a program can see of its queues and events. --device-time must change none of it.
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "setup.h"
#include <unistd.h>

static struct env env;
static cl_kernel kernel;

static void launch(cl_command_queue queue, cl_event *after, cl_event *event)
{
    const size_t items = 64;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, !!after, after, event));
}

static void show_properties(cl_command_queue queue)
{
    cl_ulong flags = 0, list[8] = {7, 7, 7, 7, 7, 7, 7, 7};
    size_t bytes = 0;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    const cl_int asked = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &bytes);
    const cl_int given = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, bytes, list, NULL);
    printf("flags %lu; list %d %d, %zu bytes: %lu %lu %lu %lu\n", flags, asked, given, bytes,
           list[0], list[1], list[2], list[3]);
}

static void show_references(cl_command_queue queue, cl_event event)
{
    cl_uint of_queue = 0, of_event = 0;
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof of_event, &of_event, NULL));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof of_queue, &of_queue, NULL));
    printf("references: queue %u, event %u\n", of_queue, of_event);
}

static void show(cl_command_queue queue)
{
    show_properties(queue);
    cl_event gate = clCreateUserEvent(env.context, NULL), event;
    launch(queue, &gate, &event);
    show_references(queue, event);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    launch(queue, NULL, NULL);
    CHECK(clFinish(queue));
    usleep(30000); // a driver's thread lets go a little later
    show_references(queue, event);
    CHECK(clReleaseCommandQueue(queue));
    cl_ulong time = 0;
    const cl_int status =
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    printf("profiling %d, %s\n", status, time ? "a time" : "no time");
    CHECK(clReleaseEvent(event));
    CHECK(clReleaseEvent(gate));
}

int main(void)
{
    env = env_open();
    kernel = kernel_from(&env, "kernel void nothing(void) {}", "nothing");
    const cl_queue_properties lists[][3] = {
        {0},
        {CL_QUEUE_PROPERTIES, 0, 0},
        {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0},
        {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
        {CL_QUEUE_PROPERTIES, 1 << 20, 0},
    };
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        cl_int status;
        cl_command_queue queue =
            clCreateCommandQueueWithProperties(env.context, env.device, lists[i], &status);
        printf("list %zu: %d\n", i, status);
        if (queue)
            show(queue);
    }
    show(clCreateCommandQueueWithProperties(env.context, env.device, NULL, NULL));
    show(clCreateCommandQueue(env.context, env.device, 0, NULL));
    CHECK(clReleaseKernel(kernel));
    env_close(&env);
    return 0;
}
