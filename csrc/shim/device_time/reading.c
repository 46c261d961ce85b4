#include "device_time/reading.h"

#include "check/constants.h"
#include "resolve/modules.h"
#include "write/notes.h"

#include <stdlib.h>

enum {
    MOST_UNFINISHED_SKIPPED = 8, // by SEARCH_OLDEST, on an out-of-order queue
    TIMES_PER_NOTE = 64,
};

// Where times go: to the call in hand, or without one, into notes.
struct destination {
    struct invocation *invocation;
    struct command_times *noted;
    size_t noted_count;
};

static void write_note(struct destination *destination)
{
    struct thread *const outer = local.active;
    struct thread *const thread =
        destination->noted_count && trace_is_recording() ? thread_enter() : NULL;
    if (thread) {
        note_write(thread, NOTE_COMMAND_TIMES, destination->noted, sizeof *destination->noted,
                   destination->noted + 1,
                   (destination->noted_count - 1) * sizeof *destination->noted);
        thread_leave(outer);
    }
    destination->noted_count = 0;
}

static void deliver(struct destination *destination, const struct command_times *times)
{
    if (destination->invocation) {
        invocation_record(destination->invocation, ROLE_DEVICE_QUEUED, times->queued);
        invocation_record(destination->invocation, ROLE_DEVICE_START, times->start);
        invocation_record(destination->invocation, ROLE_DEVICE_END, times->end);
        invocation_record(destination->invocation, ROLE_TIMES_OF, times->id);
        return;
    }
    destination->noted[destination->noted_count++] = *times;
    if (destination->noted_count == TIMES_PER_NOTE)
        write_note(destination);
}

// Returns whether the command has ended. The status comes first, because a query that fails may
// reach the program's error callback.
static bool ask_driver(const struct event_functions *driver, word event,
                       struct command_times *times)
{
    int32_t status = 0;
    if (driver->get_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL))
        return true;
    const size_t bytes = sizeof times->start;
    if (!status &&
        (driver->get_time(event, CL_PROFILING_COMMAND_QUEUED, bytes, &times->queued, NULL) ||
         driver->get_time(event, CL_PROFILING_COMMAND_START, bytes, &times->start, NULL) ||
         driver->get_time(event, CL_PROFILING_COMMAND_END, bytes, &times->end, NULL)))
        times->queued = times->start = times->end = 0;
    return status <= 0;
}

// Needs the lock, and gives it up meanwhile. It may free the queue's record.
static void read_times(struct destination *destination, struct timed_queue *queue,
                       enum search search)
{
    // In a callback the driver may hold an event's lock, and in a forked child, any.
    if (!queue || !queue->unread_count || queue->generation != *process_generation ||
        (local.active && local.active != local.outermost))
        return;
    const bool abandons = search == SEARCH_AND_ABANDON && !queue->references;
    size_t may_skip = search == SEARCH_OLDEST ? MOST_UNFINISHED_SKIPPED : SIZE_MAX, read = 0;
    may_skip = queue->is_in_order && !abandons ? 0 : may_skip;
    struct unread_commands taken = STAILQ_HEAD_INITIALIZER(taken),
                           kept = STAILQ_HEAD_INITIALIZER(kept);
    STAILQ_CONCAT(&taken, &queue->unread);
    queue->readers++;
    timed_queues_unlock();

    for (struct unread_command *command; (command = STAILQ_FIRST(&taken));) {
        STAILQ_REMOVE_HEAD(&taken, next);
        struct command_times times = {.id = command->id};
        if (ask_driver(&queue->driver, command->event, &times) || abandons) {
            deliver(destination, &times);
            queue->driver.release(command->event);
            free(command);
            read++;
        } else {
            STAILQ_INSERT_TAIL(&kept, command, next);
            if (!may_skip--)
                break;
        }
    }

    timed_queues_lock();
    STAILQ_CONCAT(&kept, &taken);
    STAILQ_CONCAT(&kept, &queue->unread);
    STAILQ_CONCAT(&queue->unread, &kept);
    queue->readers--;
    queue->unread_count -= read;
    queue->read_at_count = 2 * queue->unread_count + COMMANDS_BETWEEN_READS;
    timed_queue_update(queue);
}

void read_times_of_queue(struct invocation *invocation, word queue, enum search search)
{
    timed_queues_lock();
    read_times(&(struct destination){.invocation = invocation}, timed_queue_find(queue), search);
    timed_queues_unlock();
}

// Of one context, or of all where it is 0.
static void read_busy_queues(struct destination *destination, word context, bool only_released,
                             enum search search)
{
    timed_queues_lock();
    uint64_t serial = 0;
    for (struct timed_queue *queue; (queue = timed_queue_next_busy(serial));) {
        serial = queue->serial;
        if ((context && queue->context != context) || (only_released && queue->references))
            continue;
        queue->readers++;
        timed_queues_unlock(); // the dynamic linker's lock comes first
        const bool is_loaded = module_at((uintptr_t)queue->driver.get_info);
        timed_queues_lock();
        if (is_loaded)
            read_times(destination, queue, search);
        queue->readers--;
        timed_queue_update(queue);
    }
    timed_queues_unlock();
}

void read_times_of_context(struct invocation *invocation, word context, enum search search)
{
    read_busy_queues(&(struct destination){.invocation = invocation}, context, false, search);
}

void read_times_of_released_queues(struct invocation *invocation)
{
    if (timed_queues_have_orphans())
        read_busy_queues(&(struct destination){.invocation = invocation}, 0, true, SEARCH_OLDEST);
}

void read_times_at_exit(void)
{
    if (local.outer_frame || timed_queues_are_locked_here()) // the driver is in mid-call
        return;
    struct command_times noted[TIMES_PER_NOTE];
    struct destination destination = {.noted = noted};
    local.outer_frame = __builtin_frame_address(0); // so that a loader's own calls are not recorded
    read_busy_queues(&destination, 0, false, SEARCH_ALL);
    local.outer_frame = NULL;
    write_note(&destination);
}
