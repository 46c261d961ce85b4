#include "scenario.h"

enum { BATCHES = 64 };

static void submit(size_t bytes, cl_event *event)
{
    cl_mem scratch = make_buffer(&env, bytes);
    CHECK(clSetKernelArg(kernel, 0, sizeof scratch, &scratch));
    CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, 0, &FEW_ITEMS, 0, 0, NULL, event)); // SITE
    CHECK(clReleaseMemObject(scratch));
}

// A user event stands in for a busy device.
static void submit_while_busy(int count, size_t bytes)
{
    cl_event idle = clCreateUserEvent(env.context, &status);
    CHECK(clEnqueueBarrierWithWaitList(env.queue, 1, &idle, NULL));
    for (int i = 0; i < count; i++)
        submit(bytes, NULL);
    CHECK(clSetUserEventStatus(idle, CL_COMPLETE));
    finish();
    CHECK(clReleaseEvent(idle));
}

static void never_waits(void)
{
    submit_while_busy(BATCHES, 4 * MIB);
}

static void waits_too_seldom(void)
{
    for (int frame = 0; frame < 3; frame++)
        submit_while_busy(BATCHES, 4 * MIB);
}

static void waits_regularly(void)
{
    for (int frame = 0; frame < 4; frame++)
        submit_while_busy(BATCHES / 4, 4 * MIB);
}

static void few_buffers(void)
{
    submit_while_busy(4, 32 * MIB);
}

static void small_buffers(void)
{
    submit_while_busy(8 * BATCHES, KIB);
}

static void waits_for_an_earlier_event(void)
{
    cl_event events[BATCHES];
    for (int i = 0; i < BATCHES + 3; i++) {
        if (i < BATCHES)
            submit(4 * MIB, &events[i]);
        if (i >= 3) {
            CHECK(clWaitForEvents(1, &events[i - 3]));
            CHECK(clReleaseEvent(events[i - 3]));
        }
    }
}

static void device_keeps_up(void)
{
    for (int i = 0; i < BATCHES; i++) {
        submit(MIB, NULL);
        CHECK(clFlush(env.queue));
        pause_us(30000);
    }
    finish();
}

static void tiles_of_its_own_array(void)
{
    char *array = calloc(BATCHES, MIB);
    for (int i = 0; i < BATCHES; i++) {
        cl_mem tile = clCreateBuffer(env.context, CL_MEM_USE_HOST_PTR, MIB, array + i * MIB, NULL);
        fill(tile, 0, MIB, NULL);
        CHECK(clReleaseMemObject(tile));
    }
    finish();
    free(array);
}

static void consume_inputs(int rounds)
{
    cl_event idle = clCreateUserEvent(env.context, &status);
    CHECK(clEnqueueBarrierWithWaitList(env.queue, 1, &idle, NULL));
    for (int round = 0; round < rounds; round++) {
        cl_mem inputs[16];
        for (int i = 0; i < 16; i++)
            inputs[i] = make_buffer(&env, 4 * MIB);
        for (int i = 0; i < 16; i++) {
            fill(inputs[i], 0, KIB, NULL);
            CHECK(clReleaseMemObject(inputs[i]));
        }
    }
    CHECK(clSetUserEventStatus(idle, CL_COMPLETE));
    finish();
    CHECK(clReleaseEvent(idle));
}

static void inputs_exist_already(void)
{
    consume_inputs(1);
}

static void inputs_keep_coming(void)
{
    consume_inputs(4);
}

int main(int argc, char **argv)
{
    const struct scenario list[] = {
        SCENARIO(never_waits),          SCENARIO(waits_too_seldom),
        SCENARIO(waits_regularly),      SCENARIO(few_buffers),
        SCENARIO(small_buffers),        SCENARIO(waits_for_an_earlier_event),
        SCENARIO(device_keeps_up),      SCENARIO(tiles_of_its_own_array),
        SCENARIO(inputs_exist_already), SCENARIO(inputs_keep_coming),
    };
    return RUN_SCENARIO(list);
}
