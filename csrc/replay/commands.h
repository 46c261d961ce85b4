// The graph of pending commands, for the files that build on it.
#ifndef CLSHIM_COMMANDS_H
#define CLSHIM_COMMANDS_H

#include "state.h"

#define COMMAND(row) (&ROWS(command, TABLE_COMMANDS)[row])
#define QUEUE(row) (&ROWS(command_queue, TABLE_QUEUES)[row])
#define DEPENDENCY(row) (&ROWS(dependency, TABLE_DEPENDENCIES)[row])
#define USE(row) (&ROWS(memory_use, TABLE_USES)[row])
#define TAKE_ROW(type, name)                                                                       \
    take_row(&replay->vectors[TABLE_##name], VECTOR(FREE_##name), sizeof(struct type))
#define ROWS_IN_USE(name) (replay->vectors[TABLE_##name].count - 1 - VECTOR(FREE_##name)->count)

// The row, or 0 if that command is known to have finished.
static inline uint32_t command_if_unfinished(const struct replay *replay, uint32_t row, uint64_t id)
{
    return COMMAND(row)->id == id ? row : 0;
}

// The same, but also 0 where the program may know that it has. Accusations rest on this one.
static inline uint32_t command_if_pending(const struct replay *replay, uint32_t row, uint64_t id)
{
    return COMMAND(row)->id == id && !COMMAND(row)->is_presumed ? row : 0;
}

// command_graph.c
void command_add_dependency(struct replay *replay, uint32_t row, uint32_t earlier);
void command_push_predecessors(struct replay *replay, uint32_t row);
void command_drop_uses(struct replay *replay, uint32_t first);
void command_presume(struct replay *replay, uint32_t row); // these two: and all that it waits for
void command_finish(struct replay *replay, uint32_t row);
void command_retire(struct replay *replay, uint32_t row);
void commands_retire_presumed(struct replay *replay);
void queue_presume(struct replay *replay, uint32_t queue);
void queue_finish(struct replay *replay, uint32_t queue, int64_t enqueued_by_ns);
void queue_free_if_unneeded(struct replay *replay, uint32_t queue);

// backlog.c
void backlog_drain(struct replay *replay, struct command *command);

// failed_commands.c
void failed_commands_note(struct replay *replay, const struct replay_step *step);

#endif
