// Ways for a process to end, and for a forked child to fail. Some need cases/faulty_driver.c.
#include "../scenario.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_mem kept;

static void fault(void)
{
    static volatile int *volatile unmapped;
    *unmapped = 0;
}

static void terminated_holding_a_buffer(void)
{
    make_buffer(&env, KIB);
    raise(SIGTERM);
}

static void terminated_idle(void)
{
    raise(SIGTERM);
}

static void crashes_after_many_calls(void)
{
    for (int i = 0; i < 20000; i++)
        CHECK(clReleaseMemObject(make_buffer(&env, KIB)));
    make_buffer(&env, MIB);
    fault();
}

static void crashes_in_exit_handler(void)
{
    atexit(fault);
}

static void fault_on_destruction(cl_mem buffer, void *unused)
{
    fault();
}

static void release_kept(void)
{
    clReleaseMemObject(kept);
}

static void *call_exit(void *unused)
{
    exit(0);
}

static void crashes_as_a_thread_exits(void)
{
    pthread_t thread;
    kept = make_buffer(&env, KIB);
    CHECK(clSetMemObjectDestructorCallback(kept, fault_on_destruction, NULL));
    atexit(release_kept);
    pthread_create(&thread, NULL, call_exit, NULL);
    pthread_join(thread, NULL);
}

static void releases_mapped_buffers(void)
{
    for (int i = 0; i < 3; i++) {
        cl_mem buffer = make_buffer(&env, KIB);
        clEnqueueMapBuffer(env.queue, buffer, CL_TRUE, CL_MAP_READ, 0, KIB, 0, NULL, NULL, &err);
        CHECK(err);
        CHECK(clReleaseMemObject(buffer));
    }
}

static void in_two_children(void (*work)(void))
{
    for (int i = 0; i < 2; i++) {
        if (!fork()) {
            work();
            _exit(0);
        }
        wait(NULL);
    }
}

static void ignore_errors(void)
{
    cl_context context = clCreateContext(NULL, 1, &env.device, NULL, NULL, NULL);
    clCreateCommandQueueWithProperties(context, env.device, NULL, NULL);
    clCreateBuffer(context, CL_MEM_READ_WRITE, KIB, NULL, NULL);
}

static void children_fail_on_and_on(void)
{
    in_two_children(ignore_errors);
}

static void use_parents_objects(void)
{
    clRetainContext(env.context);
    clRetainCommandQueue(env.queue);
}

static void children_use_parents_objects(void)
{
    in_two_children(use_parents_objects);
}

static void pass_no_device(void)
{
    clCreateContext(NULL, 0, NULL, NULL, NULL, NULL);
}

static void children_make_their_own_mistake(void)
{
    in_two_children(pass_no_device);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(terminated_holding_a_buffer),     SCENARIO(terminated_idle),
        SCENARIO(crashes_after_many_calls),        SCENARIO(crashes_in_exit_handler),
        SCENARIO(crashes_as_a_thread_exits),       SCENARIO(releases_mapped_buffers),
        SCENARIO(children_fail_on_and_on),         SCENARIO(children_use_parents_objects),
        SCENARIO(children_make_their_own_mistake), {0},
    };
    return run_scenario(scenarios, argc, argv);
}
