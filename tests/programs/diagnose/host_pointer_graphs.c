// Builds random graphs of writes, markers and barriers, waits for a part of each, and frees every
// source. A plain model of the order says which were still needed; it prints their number.
#include "setup.h"

#include <stdint.h>

enum { GRAPHS = 150, COMMANDS = 24, QUEUES = 3, UNORDERED_QUEUE = 2, BYTES = 64 };
enum kind { WRITE, MARKER, BARRIER };

struct command {
    enum kind kind;
    int queue;
    uint32_t follows; // a bit for itself and for each command that must finish before it
    cl_event event;
    void *source;
};

static cl_command_queue queues[QUEUES];
static struct command commands[COMMANDS];

static void enqueue(int index, cl_mem target)
{
    struct command *command = &commands[index];
    *command = (struct command){rand() % 4 ? WRITE : MARKER + rand() % 2, rand() % QUEUES, 1U << index};
    const int waited = index && rand() % 3 == 0 ? rand() % index : -1;
    const cl_event *list = waited < 0 ? NULL : &commands[waited].event;
    for (int earlier = 0; earlier < index; earlier++) {
        const int is_queued_behind =
            commands[earlier].queue == command->queue &&
            (command->queue != UNORDERED_QUEUE || commands[earlier].kind == BARRIER ||
             (command->kind != WRITE && !list));
        if (earlier == waited || is_queued_behind)
            command->follows |= commands[earlier].follows;
    }
    cl_command_queue queue = queues[command->queue];
    if (command->kind == WRITE) {
        command->source = calloc(1, BYTES);
        CHECK(clEnqueueWriteBuffer(queue, target, CL_FALSE, index * BYTES, BYTES, command->source,
                                   !!list, list, &command->event));
    } else if (command->kind == MARKER) {
        CHECK(clEnqueueMarkerWithWaitList(queue, !!list, list, &command->event));
    } else {
        CHECK(clEnqueueBarrierWithWaitList(queue, !!list, list, &command->event));
    }
    CHECK(clFlush(queue));
}

static uint32_t wait_for_a_part(void)
{
    const int chosen = rand() % COMMANDS;
    if (rand() % 2) {
        CHECK(clWaitForEvents(1, &commands[chosen].event));
        return commands[chosen].follows;
    }
    uint32_t finished = 0;
    CHECK(clFinish(queues[commands[chosen].queue]));
    for (int i = 0; i < COMMANDS; i++)
        finished |= commands[i].queue == commands[chosen].queue ? commands[i].follows : 0;
    return finished;
}

int main(void)
{
    struct env env = env_open();
    for (int i = 0; i < QUEUES; i++) {
        const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, i == UNORDERED_QUEUE, 0};
        queues[i] = clCreateCommandQueueWithProperties(env.context, env.device, properties, NULL);
    }
    cl_mem target = make_buffer(&env, COMMANDS * BYTES);
    int needed = 0;
    for (int graph = 0; graph < GRAPHS; graph++) {
        for (int i = 0; i < COMMANDS; i++)
            enqueue(i, target);
        const uint32_t finished = wait_for_a_part();
        for (int i = 0; i < COMMANDS; i++) {
            if (finished >> i & 1 || !commands[i].source) {
                free(commands[i].source);
            } else {
                free(commands[i].source); // TOO_EARLY
                needed++;
            }
        }
        for (int i = 0; i < QUEUES; i++)
            CHECK(clFinish(queues[i]));
        for (int i = 0; i < COMMANDS; i++)
            CHECK(clReleaseEvent(commands[i].event));
    }
    printf("%d\n", needed);
    for (int i = 0; i < QUEUES; i++)
        CHECK(clReleaseCommandQueue(queues[i]));
    CHECK(clReleaseMemObject(target));
    env_close(&env);
}
