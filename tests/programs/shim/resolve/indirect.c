// Correct programs whose releases come by unusual roads. Build it with -O2, for the tail calls.
#include "../../scenario.h"
#include <CL/cl_icd.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

static atomic_int callbacks;

static void release_event(cl_event event, cl_int status, void *buffer)
{
    (void)status;
    clReleaseEvent(event);
    callbacks++;
    clReleaseMemObject(buffer);
}

// On the driver's thread at first, then inside the call that sets the callback.
static void event_callbacks(void)
{
    for (int i = 0; i < 20; i++) {
        cl_mem buffer = make_buffer(&env, KIB);
        cl_event event;
        CHECK(clEnqueueFillBuffer(env.queue, buffer, "", 1, 0, KIB, 0, NULL, &event));
        if (i >= 10)
            CHECK(clFinish(env.queue));
        CHECK(clSetEventCallback(event, CL_COMPLETE, release_event, buffer));
        CHECK(clFinish(env.queue));
    }
    CHECK(callbacks != 20);
}

static void query_event(cl_event event, cl_int status, void *unused)
{
    (void)unused;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    callbacks++;
}

static void event_released_before_its_callback(void)
{
    cl_event gate = clCreateUserEvent(env.context, NULL), event;
    CHECK(clEnqueueMarkerWithWaitList(env.queue, 1, &gate, &event));
    CHECK(clSetEventCallback(event, CL_COMPLETE, query_event, NULL));
    CHECK(clReleaseEvent(event));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clReleaseEvent(gate));
    while (!callbacks)
        continue;
}

static void release_other(cl_mem gone, void *other)
{
    (void)gone;
    clReleaseMemObject(other);
}

static void destructor_chain(void)
{
    cl_mem last = make_buffer(&env, KIB);
    for (int i = 0; i < 9; i++) {
        cl_mem buffer = make_buffer(&env, KIB);
        CHECK(clSetMemObjectDestructorCallback(buffer, release_other, last));
        last = buffer;
    }
    CHECK(clReleaseMemObject(last));
}

static jmp_buf escape;

static void jump_out(cl_program program, void *unused)
{
    (void)program, (void)unused;
    longjmp(escape, 1);
}

static void callback_that_jumps(void)
{
    const char *source = "kernel void k() {}";
    cl_program program = clCreateProgramWithSource(env.context, 1, &source, NULL, NULL);
    if (!setjmp(escape))
        clBuildProgram(program, 0, NULL, NULL, jump_out, NULL);
    CHECK(clReleaseProgram(program));
}

static cl_mem for_handler, for_destructor;

static void release_at_exit(void)
{
    clReleaseMemObject(for_handler);
}

__attribute__((destructor)) static void release_in_destructor(void)
{
    if (for_destructor)
        clReleaseMemObject(for_destructor);
}

static void exit_handlers(void)
{
    for_handler = make_buffer(&env, KIB);
    for_destructor = make_buffer(&env, KIB);
    atexit(release_at_exit);
}

// Straight through the driver's table, so that no hook sees it. Its address is often a dead one's.
static void unknown_creator(void)
{
    const cl_icd_dispatch *driver = *(cl_icd_dispatch **)env.context;
    cl_mem unseen[4];
    CHECK(clReleaseMemObject(make_buffer(&env, KIB)));
    for (int i = 0; i < 4; i++)
        unseen[i] = driver->clCreateBuffer(env.context, 0, KIB, NULL, NULL);
    for (int i = 0; i < 4; i++) {
        CHECK(clRetainMemObject(unseen[i]));
        CHECK(clReleaseMemObject(unseen[i]));
        CHECK(clReleaseMemObject(unseen[i]));
    }
}

static void long_wait_list(void)
{
    cl_event events[500];
    for (int i = 0; i < 500; i++)
        CHECK(clEnqueueMarkerWithWaitList(env.queue, 0, NULL, &events[i]));
    CHECK(clWaitForEvents(500, events));
    for (int i = 0; i < 500; i++)
        CHECK(clReleaseEvent(events[i]));
}

// Each thread releases what another made, so that handles are reused across threads all the time.
static void *swap_buffers(void *unused)
{
    static _Atomic(cl_mem) shared;
    for (int i = 0; i <= 25000; i++) {
        cl_mem other = atomic_exchange(&shared, i < 25000 ? make_buffer(&env, KIB) : NULL);
        if (other)
            CHECK(clReleaseMemObject(other));
    }
    return unused;
}

static void threads_reusing_handles(void)
{
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, swap_buffers, NULL);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(event_callbacks), SCENARIO(event_released_before_its_callback),
        SCENARIO(destructor_chain), SCENARIO(callback_that_jumps), SCENARIO(exit_handlers),
        SCENARIO(unknown_creator), SCENARIO(long_wait_list), SCENARIO(threads_reusing_handles), {0},
    };
    return run_scenario(scenarios, argc, argv);
}
