// Each scenario waits for ever, or for a very long time.
#include "../scenario.h"
#include <pthread.h>
#include <unistd.h>

static const size_t ONE = 1;

static cl_event user_event(void)
{
    return clCreateUserEvent(env.context, &err); // EVENT
}

static cl_command_queue queue_with(cl_command_queue_properties flags)
{
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
    return clCreateCommandQueueWithProperties(env.context, env.device, properties, &err);
}

static cl_event launch(cl_command_queue queue, const char *source, cl_event after)
{
    cl_kernel kernel = kernel_from(&env, source, "work");
    cl_mem buffer = make_buffer(&env, 64);
    cl_event done;
    const cl_event *list = after ? &after : NULL;
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, 0, &ONE, 0, !!after, list, &done)); // LAUNCH
    return done;
}

static const char QUICK[] = "kernel void work(global int *v) { *v = 1; }";
static const char ENDLESS[] = "kernel void work(volatile global int *v) { for (;;) ++*v; }";

static void finish(void)
{
    CHECK(clFinish(env.queue)); // FINISH
}

static void across_queues(void)
{
    cl_command_queue other = queue_with(0);
    cl_event computed = launch(other, QUICK, user_event());
    CHECK(clFlush(other));
    CHECK(clEnqueueBarrierWithWaitList(env.queue, 1, &computed, NULL)); // BARRIER
    int word;
    clEnqueueReadBuffer(env.queue, make_buffer(&env, 4), CL_TRUE, 0, 4, &word, 0, 0, 0); // READ
}

static void *sleep_on(void *unused)
{
    pause();
    return unused;
}

static void *return_at_once(void *unused)
{
    return unused;
}

static void beside_a_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_on, NULL);
    hold(&env, env.queue);
    finish();
}

static void after_a_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, return_at_once, NULL);
    pthread_join(thread, NULL);
    launch(env.queue, QUICK, NULL);
    finish();
    hold(&env, env.queue);
    finish();
}

static void *finish_too(void *unused)
{
    finish();
    return unused;
}

static void with_a_thread(void)
{
    pthread_t thread;
    hold(&env, env.queue);
    pthread_create(&thread, NULL, finish_too, NULL);
    finish();
}

static void released_unset(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_on, NULL);
    CHECK(clReleaseEvent(hold(&env, env.queue)));
    finish();
}

static void never_flushed(void)
{
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(queue_with(0), 0, NULL, &marker)); // MARKER
    CHECK(clEnqueueBarrierWithWaitList(env.queue, 1, &marker, NULL));
    CHECK(clWaitForEvents(1, (cl_event[]){launch(env.queue, QUICK, NULL)}));
}

static void slow_kernel(void)
{
    launch(env.queue, ENDLESS, NULL);
    finish();
}

// The user event holds back only the other command.
static void slow_kernel_out_of_order(void)
{
    cl_command_queue queue = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    launch(queue, QUICK, user_event());
    CHECK(clWaitForEvents(1, (cl_event[]){launch(queue, ENDLESS, NULL)}));
}

static void CL_CALLBACK set_event(cl_event unused, cl_int status, void *event)
{
    clSetUserEventStatus(event, status);
}

static void slow_kernel_before_a_callback(void)
{
    cl_event done = user_event();
    CHECK(clSetEventCallback(launch(env.queue, ENDLESS, NULL), CL_COMPLETE, set_event, done));
    CHECK(clWaitForEvents(1, &done));
}

int main(int argc, char **argv)
{
    const struct scenario list[] = {
        SCENARIO(across_queues),
        SCENARIO(beside_a_thread),
        SCENARIO(after_a_thread),
        SCENARIO(with_a_thread),
        SCENARIO(released_unset),
        SCENARIO(never_flushed),
        SCENARIO(slow_kernel),
        SCENARIO(slow_kernel_out_of_order),
        SCENARIO(slow_kernel_before_a_callback),
        {0},
    };
    return run_scenario(list, argc, argv);
}
