// What each call does to the graph of pending commands: enqueues, waits, flushes and user events.
// In doubt a command counts as finished, so that nothing is accused wrongly.
#include "accesses.h"

// Past these, a command joins the last of its queue. One with a wait list has twice the room.
enum { MOST_COMMANDS = 1 << 16, MOST_DEPENDENCIES = 1 << 19, MOST_USES = 1 << 19 };

static const uint64_t USER_EVENT_ID = 1ULL << 63;

static bool is_barrier(unsigned function)
{
    return function == FN_clEnqueueBarrier || function == FN_clEnqueueBarrierWithWaitList ||
           function == FN_clEnqueueWaitForEvents;
}

bool is_marker_or_barrier(unsigned function)
{
    return function == FN_clEnqueueMarker || function == FN_clEnqueueMarkerWithWaitList ||
           is_barrier(function);
}

static uint32_t command_of_event(const struct replay *replay, uint32_t row)
{
    const struct object *event = OBJECT(row);
    return command_if_unfinished(replay, event->command_row,
                                 event->command ? event->command : USER_EVENT_ID | event->number);
}

static uint32_t command_of_operand(const struct replay *replay, const struct operand *operand)
{
    if (operand->role != (ACTION_USE | TYPE_EVENT))
        return 0;
    return command_of_event(replay, row_of(replay, operand->value, TYPE_EVENT));
}

static uint64_t queue_handle(const struct replay_step *step)
{
    const bool has_one = step->call->operand_count && step->operands->role >= ACTION_USE &&
                         (step->operands->role & ~ACTION_MASK) == TYPE_QUEUE;
    return has_one ? step->operands->value : 0;
}

// A command buffer may be enqueued without naming its queue.
static uint32_t queue_of_call(const struct replay *replay, const struct replay_step *step)
{
    if (!step->rows[TYPE_QUEUE] && queue_handle(step))
        return map_get(MAP(UNKNOWN_QUEUES), queue_handle(step), 0);
    const uint32_t named = step->rows[TYPE_QUEUE];
    const struct object *queue =
        OBJECT(named ? named : OBJECT(step->rows[TYPE_COMMAND_BUFFER])->parent);
    return queue->type == TYPE_QUEUE ? (uint32_t)queue->queue_row : 0;
}

static void flush(struct replay *replay, uint32_t queue)
{
    if (queue)
        QUEUE(queue)->flushed_command = (uint64_t)replay->totals.commands;
}

void commands_note_use(struct replay *replay, struct replay_step *step, uint32_t row,
                       uint32_t argument)
{
    const struct object *object = OBJECT(row);
    if (object->type == TYPE_MEM && object->size >= OBJECT(step->needed)->size)
        step->needed = row;
    // Programs commonly free a block straight after unmapping it, and that touches no data.
    const unsigned using = is_pointer_type(object->type) ? TRAIT_LAUNCHES | TRAIT_MOVES
                           : object->type == TYPE_MEM    ? TRAIT_COMMAND
                                                         : 0;
    const bool is_pending = step->traits & using && step->succeeded;
    if (object->storage && step->traits & TRAIT_COMMAND)
        storage_note_use(replay, step, object->storage, is_pending);
    if (is_pending) {
        const uint32_t added = TAKE_ROW(memory_use, USES);
        *USE(added) = (struct memory_use){object->number, object->size,   row, step->uses, argument,
                                          object->type,   object->storage};
        step->uses = added;
    }
}

static void attach_uses(struct replay *replay, const struct replay_step *step, bool has_own_row)
{
    const bool are_kept = has_own_row && ROWS_IN_USE(USES) < MOST_USES;
    for (uint32_t next = step->uses; next; next = USE(next)->next) {
        struct object *object = OBJECT(USE(next)->object);
        object->command_row = step->command;
        object->command = step->command_id;
        object->used_stack = step->stack;
        object->pending_uses += are_kept;
        object->idle_ns = 0;
        if (!are_kept)
            STORAGE(USE(next)->storage)->has_unseen_uses = true;
    }
    if (are_kept)
        COMMAND(step->command)->uses = step->uses;
    else
        command_drop_uses(replay, step->uses);
}

static bool has_room(struct replay *replay, const struct replay_step *step)
{
    if (ROWS_IN_USE(COMMANDS) - replay->unset_user_events < MOST_COMMANDS)
        return true;
    if (replay->presumed_commands > MOST_COMMANDS / 4)
        commands_retire_presumed(replay);
    const size_t room = step->rows[TYPE_EVENT] ? 2 * MOST_COMMANDS : MOST_COMMANDS;
    return ROWS_IN_USE(COMMANDS) - replay->unset_user_events < room;
}

static bool has_wait_list(const struct replay_step *step)
{
    for (uint32_t i = 0; i < step->call->operand_count; i++)
        if (step->operands[i].role == (ACTION_USE | TYPE_EVENT))
            return true;
    return false;
}

static uint32_t append(struct replay *replay, const struct replay_step *step, uint32_t queue_row)
{
    const uint32_t row = TAKE_ROW(command, COMMANDS);
    struct command_queue *queue = QUEUE(queue_row);
    const unsigned function = step->call->function;
    const bool is_in_order = queue->order != QUEUE_OUT_OF_ORDER;
    struct command *command = COMMAND(row);
    *command = *COMMAND(0); // GCC clears a struct of this size with `rep stos`, which is slower
    command->id = (uint64_t)replay->totals.commands;
    command->count = 1;
    command->enqueued_ns = step->end_ns;
    command->queue = queue_row;
    command->previous = queue->last;
    command->stack = step->stack;
    command->kernel_name = (uint32_t)OBJECT(step->rows[TYPE_KERNEL])->kernel_name;
    command->function = (uint16_t)function;
    command->follows_all = is_in_order || (is_marker_or_barrier(function) && !has_wait_list(step));
    *(queue->last ? &COMMAND(queue->last)->next : &queue->first) = row;
    queue->last = row;
    if (!is_in_order && command_if_unfinished(replay, queue->barrier_row, queue->barrier))
        command_add_dependency(replay, row, queue->barrier_row);
    if (is_barrier(function)) {
        queue->barrier_row = row;
        queue->barrier = COMMAND(row)->id;
    }
    return row;
}

// An order that cannot be kept is made up for by presuming that the earlier side has finished.
static void read_wait_list(struct replay *replay, const struct replay_step *step, bool has_own_row)
{
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        const uint32_t earlier = command_of_operand(replay, &step->operands[i]);
        if (!earlier)
            continue;
        if (has_own_row && ROWS_IN_USE(DEPENDENCIES) < MOST_DEPENDENCIES)
            command_add_dependency(replay, step->command, earlier);
        else if (COMMAND(earlier)->queue != COMMAND(step->command)->queue ||
                 !COMMAND(step->command)->follows_all)
            command_presume(replay, earlier);
    }
}

// A blocking call is recorded when it returns, so others may seem to be before it that were not.
static void finish_blocking(struct replay *replay, const struct replay_step *step)
{
    struct command *command = COMMAND(step->command);
    flush(replay, command->queue);
    if (command->follows_all && COMMAND(command->previous)->enqueued_ns > step->call->start_ns) {
        queue_finish(replay, command->queue, step->call->start_ns);
        command->follows_all = false;
    }
    command_finish(replay, command_if_unfinished(replay, step->command, step->command_id));
}

// A replay of one test's calls meets queues that are older. Under --check, a command gives the
// order.
static uint32_t adopt_queue(struct replay *replay, const struct replay_step *step)
{
    if (step->rows[TYPE_QUEUE] || !queue_handle(step) || !value_of(step, ROLE_QUEUE_ORDER))
        return 0;
    const uint32_t row = TAKE_ROW(command_queue, QUEUES);
    *QUEUE(row) = (struct command_queue){.order = (uint8_t)value_of(step, ROLE_QUEUE_ORDER)};
    map_set(MAP(UNKNOWN_QUEUES), queue_handle(step), 0, row);
    return row;
}

static void release_queue(struct replay *replay, uint32_t queue)
{
    flush(replay, queue);
    queue_presume(replay, queue); // from here on, nobody can finish it
    QUEUE(queue)->is_released = true;
    queue_free_if_unneeded(replay, queue);
}

// Any release may be the last of a queue whose creation we did not see.
static void flush_or_release(struct replay *replay, const struct replay_step *step, uint32_t queue)
{
    flush(replay, queue);
    if (queue && !step->rows[TYPE_QUEUE] && step->call->function == FN_clReleaseCommandQueue) {
        map_remove(MAP(UNKNOWN_QUEUES), queue_handle(step), 0);
        release_queue(replay, queue);
    }
}

static bool join_queue(struct replay *replay, struct replay_step *step)
{
    uint32_t queue = queue_of_call(replay, step);
    queue = queue ? queue : adopt_queue(replay, step);
    if (!queue)
        return false;
    const bool has_own_row = has_room(replay, step) || !QUEUE(queue)->last;
    step->command = has_own_row ? append(replay, step, queue) : QUEUE(queue)->last;
    step->command_id = COMMAND(step->command)->id;
    if (!has_own_row) {
        COMMAND(step->command)->count++;
        if (QUEUE(queue)->order == QUEUE_OUT_OF_ORDER && is_marker_or_barrier(step->call->function))
            queue_presume(replay, queue);
    }
    return has_own_row;
}

// A command that frees has to be ordered after the last that uses each block.
static void check_enqueued_free(struct replay *replay, const struct replay_step *step)
{
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        if (step->operands[i].role != (ACTION_RELEASE | TYPE_SVM))
            continue;
        const uint32_t row = row_of(replay, step->operands[i].value, TYPE_SVM);
        const struct object *block = OBJECT(row);
        struct access use = {.command = block->command_row, .id = block->command};
        if (!block->references && command_if_pending(replay, use.command, use.id) &&
            !command_follows(replay, step->command, &use) &&
            !command_awaits_user_event(replay, step->command, true))
            incident_freed_in_use(replay, step, row, COMMAND(use.command));
    }
}

static void enqueue(struct replay *replay, struct replay_step *step, uint64_t bytes)
{
    const bool has_own_row = join_queue(replay, step);
    attach_uses(replay, step, has_own_row);
    if (step->rows[TYPE_EVENT])
        read_wait_list(replay, step, has_own_row);
    if (has_own_row && step->rows[TYPE_SVM])
        check_enqueued_free(replay, step);
    if (value_of(step, ROLE_CHECKED))
        accesses_follow_call(replay, step, bytes);
    if (step->command && value_of(step, ROLE_BLOCKING))
        finish_blocking(replay, step);
    else if (step->call->function == FN_clEnqueueSignalSemaphoresKHR)
        command_presume(replay, step->command);
}

static void wait_for(struct replay *replay, const struct replay_step *step)
{
    const uint32_t queue = queue_of_call(replay, step);
    flush(replay, queue);
    if (queue && step->succeeded)
        queue_finish(replay, queue, step->call->start_ns);
    for (uint32_t i = 0; step->rows[TYPE_EVENT] && i < step->call->operand_count; i++) {
        const uint32_t row = command_of_operand(replay, &step->operands[i]);
        flush(replay, COMMAND(row)->queue);
        if (step->succeeded)
            command_finish(replay, row);
        else
            command_presume(replay, row);
    }
    if (queue && !step->succeeded)
        queue_presume(replay, queue);
}

// A command that was terminated did not wait for those before it.
static void read_status(struct replay *replay, const struct replay_step *step)
{
    const uint32_t row = command_of_event(replay, step->rows[TYPE_EVENT]);
    if (row && value_of(step, ROLE_ENDED) > 1) {
        command_presume(replay, row);
        command_retire(replay, row);
    } else {
        command_finish(replay, row);
    }
}

// The trace does not show when a callback runs.
static void set_callback(struct replay *replay, const struct replay_step *step)
{
    const uint32_t row = command_of_event(replay, step->rows[TYPE_EVENT]);
    if (row) {
        COMMAND(row)->has_callback = true;
        COMMAND(row)->callback_stack = step->stack;
        command_presume(replay, row);
    }
}

void commands_follow_call(struct replay *replay, struct replay_step *step, uint64_t bytes)
{
    const unsigned function = step->call->function;
    replay->storage.stack = step->stack;
    if (!step->succeeded || value_of(step, ROLE_ENDED) > 1)
        failed_commands_note(replay, step);
    if (step->traits & TRAIT_WAITS) {
        wait_for(replay, step);
    } else if (!step->succeeded) {
        if (value_of(step, ROLE_BLOCKING) && queue_of_call(replay, step)) {
            flush(replay, queue_of_call(replay, step));
            queue_presume(replay, queue_of_call(replay, step));
        }
    } else if (step->traits & TRAIT_COMMAND) {
        enqueue(replay, step, bytes);
    } else if (function == FN_clSetEventCallback) {
        set_callback(replay, step);
    } else if (function == FN_clSetUserEventStatus) {
        races_before_user_event(replay);
        read_status(replay, step);
        races_after_user_event(replay);
    } else if (function == FN_clGetEventProfilingInfo || value_of(step, ROLE_ENDED)) {
        read_status(replay, step);
    } else if (function == FN_clFlush || function == FN_clReleaseCommandQueue) {
        flush_or_release(replay, step, queue_of_call(replay, step));
    } else if (function == FN_clSetCommandQueueProperty && queue_of_call(replay, step)) {
        QUEUE(queue_of_call(replay, step))->order = QUEUE_ORDER_UNKNOWN;
    }
}

void commands_note_creation(struct replay *replay, const struct replay_step *step,
                            struct object *object)
{
    if (object->type == TYPE_QUEUE) {
        object->queue_row = TAKE_ROW(command_queue, QUEUES);
        *QUEUE(object->queue_row) = (struct command_queue){
            .number = object->number,
            .context = OBJECT(step->rows[TYPE_CONTEXT])->number,
            .order = (uint8_t)value_of(step, ROLE_QUEUE_ORDER),
        };
    } else if (step->traits & TRAIT_COMMAND) {
        object->command_row = step->command;
        object->command = step->command ? step->command_id : (uint64_t)replay->totals.commands;
    } else if (step->call->function == FN_clCreateUserEvent) {
        object->command_row = TAKE_ROW(command, COMMANDS);
        *COMMAND(object->command_row) = (struct command){
            .id = USER_EVENT_ID | object->number,
            .count = 1,
            .event = object->number,
            .enqueued_ns = step->end_ns,
            .stack = step->stack,
            .function = FN_clCreateUserEvent,
        };
        replay->unset_user_events++;
    }
}

static void release_user_event(struct replay *replay, uint32_t object)
{
    const uint32_t row = command_of_event(replay, object);
    if (row && !COMMAND(row)->is_awaited)
        command_retire(replay, row);
    else if (row) // a callback that was given its handle could set it all the same
        COMMAND(row)->is_released = !(OBJECT(object)->flags & OBJECT_BORROWED);
}

static uint32_t pending_user(const struct replay *replay, const struct object *block)
{
    if (command_if_pending(replay, block->command_row, block->command))
        return block->command_row;
    for (uint32_t row = 1; row < replay->vectors[TABLE_COMMANDS].count; row++) {
        const struct command *command = COMMAND(row);
        const uint32_t first = command->id && !command->is_presumed ? command->uses : 0;
        for (uint32_t next = first; next; next = USE(next)->next)
            if (USE(next)->number == block->number && USE(next)->type == block->type)
                return row;
    }
    return 0;
}

// A driver holds a released buffer until its commands have finished, but not a freed block.
static void free_block(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    if (step->traits & (TRAIT_COMMAND | TRAIT_ALLOCATES) || !OBJECT(row)->pending_uses)
        return;
    if (step->call->function != FN_clMemBlockingFreeINTEL) {
        incident_freed_in_use(replay, step, row, COMMAND(pending_user(replay, OBJECT(row))));
        return;
    }
    for (uint32_t user; (user = pending_user(replay, OBJECT(row)));)
        command_presume(replay, user);
}

void commands_note_last_release(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    struct object *object = OBJECT(row);
    if (object->type == TYPE_QUEUE && object->queue_row) {
        release_queue(replay, (uint32_t)object->queue_row);
        object->queue_row = 0;
    } else if (object->function == FN_clCreateUserEvent) {
        release_user_event(replay, row);
    } else if (is_pointer_type(object->type)) {
        free_block(replay, step, row);
    }
}
