// What follows from the end of a command: all that it waited for has ended too.
#include "commands.h"

void command_add_dependency(struct replay *replay, uint32_t row, uint32_t earlier)
{
    const uint32_t added = TAKE_ROW(dependency, DEPENDENCIES);
    *DEPENDENCY(added) =
        (struct dependency){COMMAND(earlier)->id, earlier, COMMAND(row)->dependencies};
    COMMAND(row)->dependencies = added;
    COMMAND(earlier)->is_awaited = true;
}

// Onto VECTOR_TO_VISIT: the unfinished commands that it waits for directly.
void command_push_predecessors(struct replay *replay, uint32_t row)
{
    const struct command *command = COMMAND(row);
    for (uint32_t earlier = command->follows_all ? command->previous : 0; earlier;) {
        push_row(VECTOR(TO_VISIT), earlier);
        earlier = COMMAND(earlier)->follows_all ? 0 : COMMAND(earlier)->previous;
    }
    for (uint32_t next = command->dependencies; next; next = DEPENDENCY(next)->next)
        if (command_if_unfinished(replay, DEPENDENCY(next)->command, DEPENDENCY(next)->id))
            push_row(VECTOR(TO_VISIT), DEPENDENCY(next)->command);
}

void command_drop_uses(struct replay *replay, uint32_t first)
{
    for (uint32_t next = first; next; next = USE(next)->next) {
        if (USE(next)->storage)
            storage_end_use(replay, USE(next)->storage);
        push_row(VECTOR(FREE_USES), next);
    }
}

// From here on, it accuses nobody and holds no memory.
static void mark_presumed(struct replay *replay, struct command *command)
{
    command->is_presumed = true;
    replay->presumed_commands += command->queue != 0;
    for (uint32_t next = command->uses; next; next = USE(next)->next) {
        struct object *object = OBJECT(USE(next)->object);
        if (object->number == USE(next)->number && object->type == USE(next)->type &&
            !--object->pending_uses &&
            !command_if_pending(replay, object->command_row, object->command))
            object->idle_ns = replay->totals.now_ns;
    }
    if (command->backlog)
        backlog_drain(replay, command);
}

void queue_free_if_unneeded(struct replay *replay, uint32_t queue)
{
    if (QUEUE(queue)->is_released && !QUEUE(queue)->first) {
        *QUEUE(queue) = (struct command_queue){0};
        push_row(VECTOR(FREE_QUEUES), queue);
    }
}

// Takes one command out of the graph, and says nothing of those before it.
void command_retire(struct replay *replay, uint32_t row)
{
    struct command *command = COMMAND(row);
    if (!command->is_presumed)
        mark_presumed(replay, command);
    command_drop_uses(replay, command->uses);
    for (uint32_t next = command->dependencies; next; next = DEPENDENCY(next)->next)
        push_row(VECTOR(FREE_DEPENDENCIES), next);
    if (command->queue) {
        struct command_queue *queue = QUEUE(command->queue);
        *(command->previous ? &COMMAND(command->previous)->next : &queue->first) = command->next;
        *(command->next ? &COMMAND(command->next)->previous : &queue->last) = command->previous;
        replay->presumed_commands--;
        queue_free_if_unneeded(replay, command->queue);
    } else {
        replay->unset_user_events--;
    }
    command->id = 0;
    push_row(VECTOR(FREE_COMMANDS), row);
}

void command_presume(struct replay *replay, uint32_t row)
{
    for (; row; row = pop_row(VECTOR(TO_VISIT))) {
        if (!COMMAND(row)->is_presumed) {
            mark_presumed(replay, COMMAND(row));
            command_push_predecessors(replay, row);
        }
    }
}

void command_finish(struct replay *replay, uint32_t row)
{
    for (; row; row = pop_row(VECTOR(TO_VISIT))) {
        if (COMMAND(row)->id) {
            command_push_predecessors(replay, row);
            command_retire(replay, row);
        }
    }
}

void commands_retire_presumed(struct replay *replay)
{
    for (uint32_t row = 1; row < replay->vectors[TABLE_COMMANDS].count; row++) {
        const struct command *command = COMMAND(row);
        if (command->id && command->is_presumed && (command->queue || command->is_released))
            command_retire(replay, row);
    }
}

void queue_presume(struct replay *replay, uint32_t queue)
{
    for (uint32_t row = QUEUE(queue)->last; row; row = COMMAND(row)->previous) {
        command_presume(replay, row);
        if (COMMAND(row)->follows_all)
            break;
    }
}

// What another thread enqueued while the wait was under way may or may not have been waited for.
void queue_finish(struct replay *replay, uint32_t queue, int64_t enqueued_by_ns)
{
    while (QUEUE(queue)->first && COMMAND(QUEUE(queue)->first)->enqueued_ns <= enqueued_by_ns)
        command_finish(replay, QUEUE(queue)->first);
    queue_presume(replay, queue);
}
