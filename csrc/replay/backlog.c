// Released memory that a driver must keep until the last command that uses it has finished.
#include "commands.h"

enum { MOST_PENDING = 1 << 18 };

#define PENDING(row) (&ROWS(pending, VECTOR_PENDING)[row])

void backlog_drain(struct replay *replay, struct command *command)
{
    for (uint32_t next = command->backlog; next; next = PENDING(next)->next) {
        origin_change(replay, PENDING(next)->origin, -PENDING(next)->count, -PENDING(next)->bytes);
        push_row(VECTOR(FREE_PENDING), next);
    }
    command->backlog = 0;
}

static void append(struct replay *replay, const struct object *object)
{
    const int64_t bytes = plausible_size(object->size);
    uint32_t *first = &COMMAND(object->command_row)->backlog;
    const uint32_t origin = origin_for(replay, KIND_BACKLOG, object->used_stack,
                                       object->created_stack, STACK(object->used_stack)->function);
    const bool has_room = VECTOR(PENDING)->count - VECTOR(FREE_PENDING)->count < MOST_PENDING;
    if (!*first || (has_room && PENDING(*first)->origin != origin)) {
        const uint32_t row =
            take_row(VECTOR(PENDING), VECTOR(FREE_PENDING), sizeof(struct pending));
        *PENDING(row) = (struct pending){.origin = origin, .next = *first};
        *first = row;
    }
    struct pending *pending = PENDING(*first);
    pending->count++;
    pending->bytes += bytes;
    origin_count_creation(replay, pending->origin, (uint64_t)bytes);
    origin_change(replay, pending->origin, 1, bytes);
}

void backlog_add(struct replay *replay, uint32_t row)
{
    const struct object *object = OBJECT(row);
    struct object *parent = OBJECT(object->parent);
    if (object->flags & OBJECT_ON_HOST ||
        !command_if_pending(replay, object->command_row, object->command))
        return;
    if (!(object->flags & OBJECT_ALIAS)) {
        append(replay, object);
    } else if (parent->type == TYPE_MEM && parent->command < object->command) {
        parent->command_row = object->command_row;
        parent->command = object->command;
        parent->used_stack = object->used_stack;
    }
}
