#include "check/pending.h"

#include "check/constants.h"
#include "check/verdicts.h"

#include <sched.h>
#include <unistd.h>

enum { MAX_PENDING_CHECKS = 4096, MAX_PENDING_BYTES = 96 << 20 };
enum {
    MAX_UNFINISHED_POLLS = 32,
    DUE_WAIT_MS = 2000,
    LAST_WAIT_MS = 100,
    YIELDS_BEFORE_SLEEP = 200
};

enum { COMMANDS_BYTES = 8192 }; // a generous guess at what a driver keeps for a check's commands

static TAILQ_HEAD(, check) pending = TAILQ_HEAD_INITIALIZER(pending);
static size_t pending_bytes;
static _Atomic uint32_t pending_count, deferred_count;

static size_t data_bytes(const struct check *check)
{
    return check_bytes(check) * (check->kind == CHECK_GUARDS ? 1 : 2);
}

static void destroy_check(struct object *object)
{
    struct check *check = (struct check *)object;
    for (uint32_t i = 0; i < check->event_count; i++)
        DRIVER(queue_context(check->queue), clReleaseEvent, check->events[i]);
    object_drop(check->queue);
    free(check->data);
    free(check);
}

bool pending_is_crowded(void)
{
    return pending_count > MAX_PENDING_CHECKS / 2 || pending_bytes > MAX_PENDING_BYTES / 2;
}

struct check *pending_add(const struct check *plan)
{
    if (pending_count >= MAX_PENDING_CHECKS || pending_bytes + data_bytes(plan) > MAX_PENDING_BYTES)
        return NULL;
    struct check *check = malloc(sizeof *check);
    uint8_t *data = malloc(data_bytes(plan) + 1);
    if (!check || !data) {
        free(check);
        free(data);
        return NULL;
    }
    *check = *plan;
    check->data = data;
    check->object.type = TYPE_COUNT;
    check->object.holds = 1;
    check->object.destroy = destroy_check;
    check->object.parent->holds++;
    check->queue->object.holds++;
    struct memory *allocation = check_memory(check)->allocation;
    allocation->snapshots += check->kind != CHECK_GUARDS;
    LIST_INSERT_HEAD(&allocation->checks, check, of_allocation);
    TAILQ_INSERT_TAIL(&pending, check, in_order);
    pending_count++;
    pending_bytes += data_bytes(check);
    verdict_count_overhead((int64_t)data_bytes(check) + COMMANDS_BYTES);
    return check;
}

static void remove_check(struct check *check)
{
    check_memory(check)->allocation->snapshots -= check->kind != CHECK_GUARDS;
    LIST_REMOVE(check, of_allocation);
    TAILQ_REMOVE(&pending, check, in_order);
    pending_count--;
    pending_bytes -= data_bytes(check);
    verdict_count_overhead(-(int64_t)data_bytes(check) - COMMANDS_BYTES);
}

void pending_set_state(struct check *check, enum check_state state)
{
    deferred_count += (state == CHECK_DEFERRED) - (check->state == CHECK_DEFERRED);
    check->state = state;
}

void pending_mark_finished(uint64_t command)
{
    struct check *check;
    TAILQ_FOREACH(check, &pending, in_order)
    check->has_launch_finished |= check->launch == command && check->launches == 1;
}

void pending_cancel(struct context *context)
{
    pending_collect(COLLECT_READY);
    check_lock();
    context->has_cancelled = true;
    struct check *check;
    TAILQ_FOREACH(check, &pending, in_order)
    check->has_failed |= queue_context(check->queue) == context;
    check_unlock();
}

void check_exclude(struct check *check, struct range written)
{
    for (unsigned side = 0; side < ZONE_COUNT && !range_is_empty(written); side++) {
        struct range *judged = &check->zones[side].judged;
        if (written.end <= judged->start || judged->end <= written.start)
            continue;
        if (side == ZONE_BEFORE && check->kind == CHECK_NEIGHBOURS) // keep the near end
            judged->start = written.end;
        else
            judged->end = written.start;
    }
}

void pending_exclude(struct memory *allocation, const struct command *command, struct range written)
{
    if (!allocation->snapshots || range_is_empty(written))
        return;
    struct check *check;
    LIST_FOREACH(check, &allocation->checks, of_allocation)
    {
        const bool is_ahead =
            check->queue == command->queue && check->state == CHECK_ENQUEUED &&
            (check->queue->is_in_order || check->behind < check->queue->latest_barrier);
        if (check->kind != CHECK_GUARDS && check->launch != command->number && !is_ahead)
            check_exclude(check, written);
    }
}

enum transfer { TRANSFER_READ, TRANSFER_BLOCKING_READ, TRANSFER_WRITE };

static void transfer(struct check *check, enum transfer how, struct range range,
                     const uint8_t *host, struct wait_list *after)
{
    if (check->has_failed || range_is_empty(range))
        return;
    const struct memory *allocation = check_memory(check)->allocation;
    const struct context *context = queue_context(check->queue);
    const word queue = check->queue->object.handle,
               offset = (word)(range.start + allocation->bytes_before);
    const bool blocks = how == TRANSFER_BLOCKING_READ, writes = how == TRANSFER_WRITE;
    word event = 0;
    const word event_out = blocks ? 0 : (word)&event,
               block = (word)allocation->padded_block + offset;
    int32_t status;
    if (allocation->padded_parent) {
        const word arguments[MOST_ARGUMENTS] = {queue,        allocation->padded_parent, blocks,
                                                offset,       range_bytes(range),        (word)host,
                                                after->count, (word)after->events,       event_out};
        status = (int32_t)driver_call(
            context, writes ? FN_clEnqueueWriteBuffer : FN_clEnqueueReadBuffer, arguments);
    } else {
        status = DRIVER_STATUS(context, clEnqueueSVMMemcpy, queue, blocks,
                               writes ? block : (word)host, writes ? (word)host : block,
                               range_bytes(range), after->count, (word)after->events, event_out);
    }
    if (status) {
        check->has_failed = true;
        return;
    }
    if (event)
        check->events[check->event_count++] = event;
    check->done = event;
    *after =
        check->queue->is_in_order ? (struct wait_list){0} : (struct wait_list){1, &check->done};
}

static void read_zones(struct check *check, enum transfer how, uint8_t *data,
                       struct wait_list *after)
{
    for (unsigned side = 0; side < ZONE_COUNT; side++) {
        transfer(check, how, check->zones[side].read, data, after);
        data += range_bytes(check->zones[side].read);
    }
}

void check_prepare(struct check *check, struct wait_list *after)
{
    if (check->kind != CHECK_GUARDS)
        read_zones(check, TRANSFER_READ, check->data + check_bytes(check), after);
    for (unsigned side = 0; side < ZONE_COUNT && check->arms; side++)
        transfer(check, TRANSFER_WRITE, check->zones[side].read, guard_pattern(check_memory(check)),
                 after);
}

static void finish_enqueuing(struct check *check, bool must_flush)
{
    if (must_flush)
        DRIVER(queue_context(check->queue), clFlush, check->queue->object.handle);
    check_lock();
    check->is_flushed = must_flush;
    pending_set_state(check, CHECK_ENQUEUED);
    check_unlock();
}

void check_read(struct check *check, struct wait_list after, bool must_flush)
{
    read_zones(check, TRANSFER_READ, check->data, &after);
    finish_enqueuing(check, must_flush);
}

// A deferred check has retained its queue, which another thread may release at any time.
void check_read_deferred(struct check *check, bool may_block)
{
    struct queue *queue = check->queue;
    check_lock();
    queue->object.holds++;
    check_unlock();
    // On a discrete GPU, a read into pageable memory costs a third as much if it blocks.
    const bool blocks = may_block && check_memory(check)->padded_parent;
    struct wait_list after = {0};
    read_zones(check, blocks ? TRANSFER_BLOCKING_READ : TRANSFER_READ, check->data, &after);
    finish_enqueuing(check, !may_block);
    DRIVER(queue_context(queue), clReleaseCommandQueue, queue->object.handle);
    object_drop(queue);
}

void pending_read_deferred(const struct queue *awaited)
{
    while (deferred_count) {
        check_lock();
        struct check *check = TAILQ_FIRST(&pending);
        while (check && check->state != CHECK_DEFERRED)
            check = TAILQ_NEXT(check, in_order);
        const bool may_block =
            check && check->queue == awaited && !context_may_stall(queue_context(awaited));
        if (check) {
            pending_set_state(check, CHECK_CLAIMED);
            check->behind = check->queue->latest;
        }
        check_unlock();
        if (!check)
            return;
        check_read_deferred(check, may_block);
    }
}

// Polls, since a wait with no limit could hang a program that would otherwise go on.
static bool has_ended(struct check *check, int64_t deadline_ms)
{
    for (unsigned polls = 0; check->done; polls++) {
        int32_t status = 0;
        if (DRIVER_STATUS(queue_context(check->queue), clGetEventInfo, check->done,
                          CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, (word)&status))
            return false;
        if (status < 0)
            check->has_failed = true;
        if (status <= 0)
            break;
        if (!deadline_ms || coarse_time_ms() > deadline_ms)
            return false;
        if (polls < YIELDS_BEFORE_SLEEP)
            sched_yield();
        else
            usleep(100);
    }
    return true;
}

static int64_t deadline_for(struct check *check, enum collection collection, int64_t start_ms)
{
    const bool is_due = check->has_launch_finished || check->behind <= check->queue->finished;
    if (collection == COLLECT_READY || check->was_awaited)
        return 0;
    if (is_due) {
        check->was_awaited = true;
        return start_ms + DUE_WAIT_MS;
    }
    const bool can_end = !context_may_stall(queue_context(check->queue));
    return collection == COLLECT_ALL && can_end ? start_ms + LAST_WAIT_MS : 0;
}

// A check that does not arm relies on the verdicts before it, so an allocation's are judged in
// turn.
static bool is_next_in_turn(const struct check *check)
{
    if (check->kind != CHECK_GUARDS || check->arms)
        return true;
    const struct check *older = LIST_NEXT(check, of_allocation);
    while (older && older->kind != CHECK_GUARDS)
        older = LIST_NEXT(older, of_allocation);
    return !older;
}

void pending_collect(enum collection collection)
{
    if (!pending_count)
        return;
    const int64_t start_ms = coarse_time_ms();
    unsigned polls_left = collection == COLLECT_READY ? 1 : MAX_UNFINISHED_POLLS;
    struct object *judged = NULL;
    check_lock();
    for (struct check *check = TAILQ_FIRST(&pending), *next; check; check = next) {
        next = TAILQ_NEXT(check, in_order);
        if (check->state != CHECK_ENQUEUED || check->is_collecting || !is_next_in_turn(check))
            continue;
        const int64_t deadline_ms = deadline_for(check, collection, start_ms);
        if (!deadline_ms && !polls_left)
            continue;
        check->is_collecting = true; // which keeps it in the list
        check_unlock();
        const bool is_ready = has_ended(check, deadline_ms);
        check_lock();
        check->is_collecting = false;
        next = TAILQ_NEXT(check, in_order);
        if (is_ready) {
            verdict_judge(check);
            remove_check(check);
            check->object.next = judged;
            judged = &check->object;
        } else if (collection == COLLECT_READY) {
            break;
        } else {
            polls_left -= polls_left > 0;
        }
    }
    check_unlock();
    for (struct object *next; judged; judged = next) {
        next = judged->next;
        object_drop(judged);
    }
}

void *pending_driver_function(void)
{
    check_lock();
    const struct check *check = TAILQ_FIRST(&pending);
    void *function = check ? queue_context(check->queue)->functions[FN_clGetEventInfo] : NULL;
    check_unlock();
    return function;
}

void pending_count_unfinished(void)
{
    check_lock();
    const struct check *check;
    TAILQ_FOREACH(check, &pending, in_order)
    verdict_skip(SKIP_UNFINISHED, check->launches);
    check_unlock();
}

void pending_abandon(void)
{
    while (!TAILQ_EMPTY(&pending))
        remove_check(TAILQ_FIRST(&pending));
    deferred_count = 0;
}
