#include "check/undestroyed.h"

#include "check/verdicts.h"

#include <unistd.h>

enum { MAX_GROUPS = 512, FIRST_THRESHOLD = 8 };

// Some drivers destroy objects on a thread of their own, a little later.
enum { RUNNING_GRACE_MS = 1000, FINAL_GRACE_MS = 500, POLL_US = 2000 };

struct listing {
    struct undestroyed_note head;
    struct undestroyed_group groups[MAX_GROUPS];
};

static LIST_HEAD(, memory) released;
static _Atomic uint64_t released_count, listed_count, threshold = FIRST_THRESHOLD;
static _Atomic int64_t next_look_ms;
static uint64_t destroyed_count, destroyed_after[FUNCTION_COUNT];

static __thread bool is_exiting_here __attribute__((tls_model("initial-exec")));

void undestroyed_begin_exit(void)
{
    is_exiting_here = true;
}

static void on_destruction(word handle, void *data)
{
    (void)handle;
    if (is_exiting_here && !local.outer_frame) // the driver is shutting down, which frees leaks too
        return;
    struct memory *memory = data;
    struct queue *queues[MAX_USING_QUEUES] = {0};
    check_lock();
    destroyed_count++;
    destroyed_after[memory->last_function]++;
    memory->awaits_destruction = false;
    if (memory->is_released) {
        if (memory->released_ms) {
            LIST_REMOVE(memory, released);
            released_count--;
        }
        for (size_t i = 0; i < MAX_USING_QUEUES; i++)
            queues[i] = memory->uses[i].queue;
    }
    memory_free_if_unused(memory);
    check_unlock();
    for (size_t i = 0; i < MAX_USING_QUEUES; i++)
        object_drop(queues[i]);
}

void undestroyed_watch(struct memory *allocation)
{
    const word storage =
        allocation->padded_parent ? allocation->padded_parent : allocation->object.handle;
    const bool is_watched = !DRIVER_STATUS(allocation->context, clSetMemObjectDestructorCallback,
                                           storage, (word)on_destruction, (word)allocation);
    // Without the callback, no time is safe for freeing the block that the driver uses.
    allocation->awaits_destruction = is_watched || allocation->padded_block;
    allocation->has_untracked_uses = !is_watched;
}

void undestroyed_add(struct memory *allocation)
{
    if (allocation->mappings || allocation->has_untracked_uses ||
        allocation->context->has_unseen_commands || !context_is_usable(allocation->context))
        return;
    allocation->released_ms = coarse_time_ms();
    allocation->waits_at_release = completed_waits;
    LIST_INSERT_HEAD(&released, allocation, released);
    released_count++;
}

void undestroyed_forget(void)
{
    struct memory *memory;
    LIST_FOREACH(memory, &released, released)
    memory->released_ms = 0;
    LIST_INIT(&released);
    released_count = listed_count = 0;
}

static void find_oldest_command(struct object *object, void *data)
{
    const struct event *event = (const struct event *)object;
    uint64_t *oldest = data;
    if (event->command)
        *oldest = smaller(*oldest, event->command);
}

// A command holds its buffers until it ends. On some drivers its event does too, or a kernel.
static bool may_be_held(const struct memory *memory, uint64_t oldest_event)
{
    for (size_t i = 0; i < MAX_USING_QUEUES; i++)
        if (!use_is_finished(&memory->uses[i]))
            return true;
    return memory->kernel_arguments || (memory->had_event && oldest_event <= memory->last_command);
}

static void add_to_group(struct listing *listing, const struct memory *memory)
{
    struct undestroyed_group *group = listing->groups, *const end = group + listing->head.groups;
    while (group < end && (group->created_stack != memory->created_stack ||
                           group->last_stack != memory->last_stack ||
                           group->last_function != memory->last_function))
        group++;
    if (group == listing->groups + MAX_GROUPS)
        return;
    if (group == end) {
        listing->head.groups++;
        *group =
            (struct undestroyed_group){.created_stack = memory->created_stack,
                                       .last_stack = memory->last_stack,
                                       .last_function = memory->last_function,
                                       .destroyed_alike = destroyed_after[memory->last_function]};
    }
    group->objects++;
    group->bytes += range_bytes(memory->range);
}

// Gives their number. A driver may put destruction off until the next wait, so it gives none
// unless one of them has outlasted a wait.
static uint64_t list_undestroyed(struct listing *listing, int64_t released_by_ms)
{
    uint64_t oldest_event = UINT64_MAX, count = 0;
    bool has_outlasted_wait = false;
    check_lock();
    listing->head = (struct undestroyed_note){.destroyed = destroyed_count};
    objects_visit(TYPE_EVENT, find_oldest_command, &oldest_event);
    const struct memory *memory;
    LIST_FOREACH(memory, &released, released)
    {
        if (memory->released_ms <= released_by_ms && !may_be_held(memory, oldest_event)) {
            has_outlasted_wait |= memory->waits_at_release < completed_waits;
            add_to_group(listing, memory);
            count++;
        }
    }
    check_unlock();
    if (!has_outlasted_wait)
        listing->head.groups = 0;
    return has_outlasted_wait ? count : 0;
}

void undestroyed_write(bool is_final)
{
    const bool has_shrunk = released_count < listed_count / 2;
    if (is_final ? !released_count && !listed_count : released_count < threshold && !has_shrunk)
        return;
    const int64_t now_ms = coarse_time_ms();
    struct listing *listing = is_final || now_ms >= next_look_ms ? malloc(sizeof *listing) : NULL;
    if (!listing)
        return;
    next_look_ms = now_ms + RUNNING_GRACE_MS;
    uint64_t count = list_undestroyed(listing, is_final ? now_ms : now_ms - RUNNING_GRACE_MS);
    while (is_final && count && coarse_time_ms() < now_ms + FINAL_GRACE_MS) {
        usleep(POLL_US);
        count = list_undestroyed(listing, now_ms);
    }
    if (is_final ? count || listed_count : count >= threshold || has_shrunk) {
        listing->head.is_final = is_final;
        listed_count = count;
        threshold = larger(threshold, count + count / 4);
        check_note(NOTE_UNDESTROYED, listing,
                   sizeof listing->head + listing->head.groups * sizeof *listing->groups);
    }
    free(listing);
}
