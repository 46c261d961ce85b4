// Finds the SVM or USM block that an address lies in. A freed block stays until a later one
// overlaps it, or its row is reused.
#include "state.h"

#include <search.h>
#include <stdlib.h>

struct interval {
    uint64_t first, last;
    uint32_t row;
};

// The tree's intervals never overlap, so one that overlaps the key can count as equal to it.
static int compare(const void *left, const void *right)
{
    const struct interval *one = left, *other = right;
    return (one->first > other->last) - (one->last < other->first);
}

static struct interval *overlapping(const struct replay *replay, struct interval key)
{
    struct interval *const *found = (struct interval **)tfind(&key, &replay->blocks, compare);
    return found ? *found : NULL;
}

static void remove_interval(struct replay *replay, struct interval *interval)
{
    tdelete(interval, &replay->blocks, compare);
    free(interval);
}

void block_add(struct replay *replay, uint32_t row)
{
    const uint64_t first = OBJECT(row)->handle, size = (uint64_t)plausible(OBJECT(row)->size);
    const uint64_t last = first + size - 1;
    const struct interval key = {first, size && last > first ? last : first, row};
    for (struct interval *old; (old = overlapping(replay, key));)
        remove_interval(replay, old);
    struct interval *interval = malloc(sizeof *interval);
    if (interval)
        *interval = key;
    if (!interval || !tsearch(interval, &replay->blocks, compare)) {
        free(interval);
        longjmp(on_exhaustion, 1);
    }
}

void block_remove(struct replay *replay, uint32_t row)
{
    const uint64_t address = OBJECT(row)->handle;
    struct interval *interval = overlapping(replay, (struct interval){address, address, 0});
    if (interval && interval->row == row)
        remove_interval(replay, interval);
}

uint32_t block_at(const struct replay *replay, uint64_t address)
{
    const struct interval *interval = overlapping(replay, (struct interval){address, address, 0});
    return interval ? interval->row : 0;
}

void blocks_destroy(struct replay *replay)
{
    tdestroy(replay->blocks, free);
}
