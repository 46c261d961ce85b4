// Which commands the program knows to have finished, and the released memory behind the others.
// In doubt, a command counts as finished: every queue is assumed to be in order, and a wait on
// another queue's event to have happened.
#include "state.h"

enum { MOST_PENDING = 1 << 18, MOST_SKIPPED = 32 };

#define PENDING(row) (&ROWS(pending, VECTOR_PENDING)[row])

void queue_note_use(struct replay *replay, struct replay_step *step, uint32_t row)
{
    struct object *object = OBJECT(row);
    if (object->type != TYPE_MEM)
        return;
    if (object->size >= OBJECT(step->needed)->size)
        step->needed = row;
    if (step->traits & TRAIT_COMMAND && step->succeeded) {
        object->queue = step->rows[TYPE_QUEUE];
        object->command = (uint64_t)replay->totals.commands;
        object->used_stack = step->stack;
    }
}

static bool is_unfinished(const struct replay *replay, uint32_t queue, uint64_t command)
{
    const struct object *object = OBJECT(queue);
    return object->type == TYPE_QUEUE && object->references && command > object->finished_command;
}

static void set_or_remove(struct map *map, uint32_t queue, uint32_t pending)
{
    if (pending)
        map_set(map, queue, 0, pending);
    else
        map_remove(map, queue, 0);
}

// The list is in the order of release, which is nearly that of the commands.
static void drain(struct replay *replay, uint32_t queue, uint64_t command)
{
    uint32_t first = map_get(MAP(FIRST_PENDING), queue, 0), kept = 0;
    uint32_t *next = &first;
    for (unsigned skipped = 0; *next && skipped < MOST_SKIPPED;) {
        struct pending *pending = PENDING(*next);
        if (pending->command > command) {
            kept = *next;
            next = &pending->next;
            skipped++;
        } else {
            origin_change(replay, pending->origin, -pending->count, -pending->bytes);
            push_row(VECTOR(FREE_PENDING), *next);
            *next = pending->next;
        }
    }
    if (!*next)
        set_or_remove(MAP(LAST_PENDING), queue, kept);
    set_or_remove(MAP(FIRST_PENDING), queue, first);
}

void queue_note_finished(struct replay *replay, uint32_t queue, uint64_t command)
{
    if (OBJECT(queue)->type != TYPE_QUEUE || command <= OBJECT(queue)->finished_command)
        return;
    OBJECT(queue)->finished_command = command;
    if (MAP(FIRST_PENDING)->count)
        drain(replay, queue, command);
}

void queue_follow_call(struct replay *replay, const struct replay_step *step)
{
    const uint32_t queue = step->rows[TYPE_QUEUE];
    const bool observes =
        step->traits & (TRAIT_WAITS | TRAIT_OBSERVES) || value_of(step, ROLE_ENDED);
    if (queue && (step->traits & TRAIT_WAITS || value_of(step, ROLE_BLOCKING)))
        queue_note_finished(replay, queue, (uint64_t)replay->totals.commands);
    if (!replay->totals.commands || !(observes || step->traits & TRAIT_COMMAND))
        return;
    for (uint32_t i = 0; step->rows[TYPE_EVENT] && i < step->call->operand_count; i++) {
        if (step->operands[i].role != (ACTION_USE | TYPE_EVENT))
            continue;
        const struct object *event = OBJECT(row_of(replay, step->operands[i].value, TYPE_EVENT));
        if (observes || event->queue != queue)
            queue_note_finished(replay, event->queue, event->command);
    }
}

static void append(struct replay *replay, const struct object *object)
{
    const int64_t bytes = plausible_size(object->size);
    uint32_t last = map_get(MAP(LAST_PENDING), object->queue, 0);
    if (!last || VECTOR(PENDING)->count - VECTOR(FREE_PENDING)->count < MOST_PENDING) {
        const uint32_t row =
            take_row(VECTOR(PENDING), VECTOR(FREE_PENDING), sizeof(struct pending));
        *PENDING(row) = (struct pending){
            .origin = origin_for(replay, KIND_BACKLOG, object->used_stack, object->created_stack,
                                 STACK(object->used_stack)->function),
        };
        if (last)
            PENDING(last)->next = row;
        else
            map_set(MAP(FIRST_PENDING), object->queue, 0, row);
        map_set(MAP(LAST_PENDING), object->queue, 0, row);
        last = row;
    }
    struct pending *pending = PENDING(last);
    pending->command = object->command;
    pending->count++;
    pending->bytes += bytes;
    origin_count_creation(replay, pending->origin, (uint64_t)bytes);
    origin_change(replay, pending->origin, 1, bytes);
}

void queue_add_backlog(struct replay *replay, uint32_t row)
{
    const struct object *object = OBJECT(row);
    struct object *parent = OBJECT(object->parent);
    if (object->flags & OBJECT_ON_HOST || !is_unfinished(replay, object->queue, object->command))
        return;
    if (!(object->flags & OBJECT_ALIAS)) {
        append(replay, object);
    } else if (parent->type == TYPE_MEM && parent->command < object->command) {
        parent->queue = object->queue;
        parent->command = object->command;
        parent->used_stack = object->used_stack;
    }
}
