#include "scenario.h"

enum { STEPS = 400, BYTES = 64 * 1024 };

static cl_mem buffers[STEPS];
static cl_event events[STEPS];
static int held;

static cl_mem hold_buffer(void)
{
    buffers[held] = clCreateBuffer(env.context, CL_MEM_READ_WRITE, BYTES, NULL, &status); // SITE
    CHECK(status);
    return buffers[held++];
}

static void release_down_to(int count)
{
    while (held > count)
        CHECK(clReleaseMemObject(buffers[--held]));
}

static void work_on(cl_mem buffer)
{
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    step();
}

static void grow(int count)
{
    for (int i = 0; i < count; i++)
        work_on(hold_buffer());
}

static void freed_at_the_end(void)
{
    grow(STEPS);
    release_down_to(0);
}

static void leaked(void)
{
    grow(STEPS);
}

static void killed(void)
{
    grow(STEPS);
    raise(SIGKILL);
}

static void with_churn(void)
{
    while (held < STEPS - 10) {
        grow(10);
        release_down_to(held - 9);
    }
    release_down_to(0);
}

static void after_a_level_start(void)
{
    for (int i = 0; i < 4 * STEPS; i++) {
        grow(1);
        release_down_to(0);
    }
    killed();
}

static void cache_with_hits(void)
{
    for (int i = 0; i < STEPS; i++) {
        grow(1);
        work_on(buffers[i / 2]);
    }
    release_down_to(0);
}

static void handful(void)
{
    grow(8);
    release_down_to(0);
}

static void warm_up(void)
{
    grow(STEPS / 4);
    for (int i = 0; i < STEPS; i++)
        work_on(output);
    release_down_to(0);
}

static void bounded_cache(void)
{
    grow(STEPS);
    for (int i = 0; i < STEPS / 2; i++) {
        release_down_to(held - 1);
        grow(1);
    }
    release_down_to(0);
}

static void cache_that_saturates(void)
{
    cl_mem by_key[STEPS] = {0};
    for (int i = 0; i < 4 * STEPS; i++) {
        const int key = rand() % STEPS;
        by_key[key] = by_key[key] ? by_key[key] : hold_buffer();
        work_on(by_key[key]);
    }
    release_down_to(0);
}

static void set_up_with_writes(void)
{
    static const char zeros[BYTES];
    while (held < STEPS)
        CHECK(clEnqueueWriteBuffer(env.queue, hold_buffer(), 1, 0, BYTES, zeros, 0, NULL, NULL));
    step();
    release_down_to(0);
}

static void set_up_with_launches(void)
{
    grow(STEPS);
    work_on(buffers[0]);
    release_down_to(0);
}

static void set_up_kernels(void)
{
    cl_program program = build_program(&env);
    cl_kernel kernels[STEPS];
    for (int i = 0; i < STEPS; i++)
        kernels[i] = clCreateKernel(program, "iota", &status);
    step();
    for (int i = 0; i < STEPS; i++)
        CHECK(clReleaseKernel(kernels[i]));
    CHECK(clReleaseProgram(program));
}

static void batch_of_events(void)
{
    for (int i = 0; i < STEPS; i++)
        launch(kernel, FEW_ITEMS, &events[i]);
    CHECK(clWaitForEvents(STEPS, events));
    for (int i = 0; i < STEPS; i++)
        CHECK(clReleaseEvent(events[i]));
}

static void sawtooth(void)
{
    for (int tooth = STEPS / 8; tooth <= STEPS; tooth *= 2) {
        grow(tooth);
        release_down_to(0);
    }
}

static void killed_in_a_sawtooth(void)
{
    sawtooth();
    killed();
}

static void killed_on_a_plateau(void)
{
    grow(STEPS / 4);
    for (int i = 0; i < STEPS; i++)
        work_on(buffers[i % held]);
    raise(SIGKILL);
}

static void killed_while_setting_up(void)
{
    for (int i = 0; i < 200; i++)
        make_buffer(&env, KIB);
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    const struct scenario list[] = {
        SCENARIO(freed_at_the_end),
        SCENARIO(leaked),
        SCENARIO(killed),
        SCENARIO(killed_while_setting_up),
        SCENARIO(with_churn),
        SCENARIO(after_a_level_start),
        SCENARIO(cache_with_hits),
        SCENARIO(handful),
        SCENARIO(warm_up),
        SCENARIO(bounded_cache),
        SCENARIO(cache_that_saturates),
        SCENARIO(set_up_with_writes),
        SCENARIO(set_up_with_launches),
        SCENARIO(set_up_kernels),
        SCENARIO(batch_of_events),
        SCENARIO(sawtooth),
        SCENARIO(killed_in_a_sawtooth),
        SCENARIO(killed_on_a_plateau),
    };
    return RUN_SCENARIO(list);
}
