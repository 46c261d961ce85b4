#include "accesses.h"

#include <stdlib.h>

// Row 0 of a table that others refer to stands for none.
static bool prepare(struct replay *replay)
{
    if (setjmp(on_exhaustion))
        return false;
    PUSH(object, TABLE_OBJECTS)->type = TYPE_COUNT;
    PUSH(link, TABLE_LINKS);
    PUSH(origin, TABLE_ORIGINS);
    PUSH(placement, TABLE_PLACEMENTS);
    PUSH(stack_tally, TABLE_STACKS);
    PUSH(pending, VECTOR_PENDING);
    PUSH(block, VECTOR_BLOCKS);
    PUSH(access, VECTOR_ACCESS);
    PUSH(written, VECTOR_WRITTEN);
    PUSH(setting, VECTOR_SETTINGS);
    PUSH(storage, TABLE_STORAGE);
    PUSH(span, TABLE_SPANS);
    PUSH(command, TABLE_COMMANDS);
    PUSH(command_queue, TABLE_QUEUES);
    PUSH(dependency, TABLE_DEPENDENCIES);
    PUSH(memory_use, TABLE_USES);
    PUSH(memory_use, TABLE_FAILED_USES);
    for (unsigned type = 0; type < TYPE_COUNT; type++)
        *PUSH(series, TABLE_SERIES) = (struct series){.site = -1, .kind = type};
    for (unsigned function = 0; function < FUNCTION_COUNT; function++)
        PUSH(function_tally, TABLE_FUNCTIONS);
    return true;
}

struct replay *replay_create(bool logs_every_object)
{
    struct replay *replay = calloc(1, sizeof *replay);
    if (!replay || !prepare(replay)) {
        replay_destroy(replay);
        return NULL;
    }
    replay->logs_every_object = logs_every_object;
    return replay;
}

void replay_destroy(struct replay *replay)
{
    if (!replay)
        return;
    for (unsigned vector = 0; vector < VECTOR_COUNT; vector++)
        free(replay->vectors[vector].rows);
    for (unsigned map = 0; map < MAP_COUNT; map++)
        free(replay->maps[map].entries);
    free(replay);
}

void replay_describe_calls(struct replay *replay)
{
    replay->describes_calls = true;
}

void replay_follow(struct replay *replay, uint8_t type, uint64_t number)
{
    replay->followed = (struct followed_object){.number = number, .type = type};
}

bool replay_define_stacks(struct replay *replay, const uint32_t *stacks, const int32_t *sites,
                          size_t count)
{
    if (setjmp(on_exhaustion))
        return false;
    for (size_t i = 0; i < count; i++) {
        while (replay->vectors[TABLE_STACKS].count <= stacks[i])
            PUSH(stack_tally, TABLE_STACKS);
        STACK(stacks[i])->site = sites[i];
    }
    return true;
}

bool replay_define_devices(struct replay *replay, uint32_t devices, uint64_t smallest_limit,
                           uint64_t largest_limit)
{
    if (setjmp(on_exhaustion))
        return false;
    *PUSH(limits, VECTOR_LIMITS) = (struct limits){smallest_limit, largest_limit};
    map_set(MAP(LIMITS), devices, 0, (uint32_t)VECTOR(LIMITS)->count);
    return true;
}

// Apart from setjmp, which would keep its variables out of registers.
__attribute__((noinline)) static void replay_calls(struct replay *replay, const struct call *calls,
                                                   size_t count, struct operand *operands)
{
    for (size_t i = 0; i < count; i++)
        replay_call(replay, &calls[i], operands + calls[i].first_operand);
}

bool replay_feed(struct replay *replay, const struct call *calls, size_t count,
                 struct operand *operands)
{
    if (setjmp(on_exhaustion))
        return false;
    replay->vectors[TABLE_CALL_DETAILS].count = 0;
    replay->vectors[TABLE_DEVICE_SPANS].count = 0;
    if (replay->logs_every_object)
        replay->vectors[TABLE_DELETED].count = 0;
    replay_calls(replay, calls, count, operands);
    return true;
}

void replay_disown(struct replay *replay, const uint32_t *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        SERIES(ORIGIN(OBJECT(rows[i])->origin)->series)->created--;
        OBJECT(rows[i])->references = 0;
        OBJECT(rows[i])->state = STATE_UNUSED;
    }
    for (size_t row = 1; row < replay->vectors[TABLE_OBJECTS].count; row++)
        if (OBJECT(OBJECT(row)->parent)->state == STATE_UNUSED)
            OBJECT(row)->parent = 0;
}

const struct totals *replay_settle(struct replay *replay)
{
    if (setjmp(on_exhaustion))
        return NULL;
    timeline_settle(replay);
    storage_settle(replay);
    return &replay->totals;
}

void *replay_table(const struct replay *replay, enum table table, size_t *rows)
{
    *rows = replay->vectors[table].count;
    return replay->vectors[table].rows;
}

void *replay_detach(struct replay *replay, enum table table)
{
    struct vector *vector = &replay->vectors[table];
    void *rows = vector->rows, *copy = malloc(vector->room * vector->row_bytes);
    if (!copy)
        return NULL;
    vector->rows = memcpy(copy, rows, vector->count * vector->row_bytes);
    return rows;
}

void replay_free_rows(void *rows)
{
    free(rows);
}
