// Queues and events under --check: which commands the program knows to have finished.
#ifndef CLSHIM_CHECK_QUEUES_H
#define CLSHIM_CHECK_QUEUES_H

#include "check/contexts.h"

// Commands are numbered from 1, across all queues, as their calls begin.
struct queue {
    struct object object; // its parent is its context
    bool is_in_order;
    uint32_t enqueuing; // calls in flight. With two, numbers may differ from the queue's order
    uint64_t latest, finished, latest_barrier;
};

struct event {
    struct object object; // its parent is its queue or, for a user event, its context
    uint64_t command;     // 0 for a user event
    bool is_in_sequence;  // the queue's commands with lower numbers are all ahead of it
    bool is_unset;
};

// A clEnqueue* call in flight.
struct command {
    struct queue *queue; // held
    uint64_t number;
    bool is_in_sequence;
    uint32_t wait_count;
    const word *wait_list;
};

static inline struct context *queue_context(const struct queue *queue)
{
    return (struct context *)queue->object.parent;
}

// False for a queue that we do not know.
bool command_begin(struct command *command, const struct invocation *invocation);
void command_end(struct command *command, const struct invocation *invocation, bool has_succeeded);
bool command_blocks(const struct invocation *invocation);

// Whether no driver keeps the command, or the host after it, within the memory that it names.
bool command_escapes_bounds(const struct invocation *invocation);

// The index of the argument for the new event, which follows the wait list; or 0.
unsigned event_argument(const struct function *function);

// Whether the command waits for an event that is that of `earlier`, or behind it. Needs the lock.
bool command_waits_for(const struct command *command, const struct queue *queue, uint64_t earlier);

// The program has learned that the event's command has finished.
void event_finished(word handle);

// Rises with every wait that has returned.
extern uint64_t completed_waits;

instrument_function queue_create, queue_release, queue_finish, queue_set_property;
instrument_function user_event_create, user_event_set;

#endif
