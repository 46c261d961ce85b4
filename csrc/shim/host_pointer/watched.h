// The addresses at which needed host memory starts, so that most calls of free take no lock.
// A block that holds any of that memory holds its start.
#ifndef CLSHIM_HOST_POINTER_WATCHED_H
#define CLSHIM_HOST_POINTER_WATCHED_H

#include "allocator/allocator.h"
#include "host_pointer/region.h"

// These two need the listener's lock.
void watch(const struct region *region);
void unwatch(const struct region *region);

bool may_be_watched(const struct block *block);

static inline bool block_holds(const struct block *block, const struct region *region)
{
    return region->start - block->start < block->bytes;
}

#endif
