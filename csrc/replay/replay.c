#include "state.h"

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
    vector_push(&replay->pending, sizeof(struct pending));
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
    for (unsigned table = 0; table < TABLE_COUNT; table++)
        free(replay->tables[table].rows);
    blocks_destroy(replay);
    void *const blocks[] = {
        replay->free_objects.rows,
        replay->free_links.rows,
        replay->changed_series.rows,
        replay->efforts.rows,
        replay->limits.rows,
        replay->pending.rows,
        replay->free_pending.rows,
        replay->handles.entries,
        replay->mappings.entries,
        replay->series.entries,
        replay->origins.entries,
        replay->incidents.entries,
        replay->devices.entries,
        replay->first_pending.entries,
        replay->last_pending.entries,
        replay->placements.entries,
        replay,
    };
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
}

bool replay_define_stacks(struct replay *replay, const uint32_t *stacks, const int32_t *sites,
                          size_t count)
{
    if (setjmp(on_exhaustion))
        return false;
    for (size_t i = 0; i < count; i++) {
        while (replay->tables[TABLE_STACKS].count <= stacks[i])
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
    struct limits *limits = vector_push(&replay->limits, sizeof *limits);
    *limits = (struct limits){smallest_limit, largest_limit};
    map_set(&replay->devices, devices, 0, (uint32_t)replay->limits.count);
    return true;
}

bool replay_feed(struct replay *replay, const struct call *calls, size_t count,
                 struct operand *operands)
{
    if (setjmp(on_exhaustion))
        return false;
    if (replay->logs_every_object)
        replay->tables[TABLE_DELETED].count = 0;
    for (size_t i = 0; i < count; i++)
        replay_call(replay, &calls[i], operands + calls[i].first_operand);
    return true;
}

const struct totals *replay_settle(struct replay *replay)
{
    if (setjmp(on_exhaustion))
        return NULL;
    timeline_settle(replay);
    return &replay->totals;
}

void *replay_table(const struct replay *replay, enum table table, size_t *rows)
{
    *rows = replay->tables[table].count;
    return replay->tables[table].rows;
}
