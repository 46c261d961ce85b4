// A part of the host's memory: where it is, what it holds, and whether it is a local variable.
#ifndef CLSHIM_HOST_POINTER_REGION_H
#define CLSHIM_HOST_POINTER_REGION_H

#include "heap_notes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Rows with gaps between them, as a rectangle or an image has. The gaps are not part of it.
struct region {
    uintptr_t start, end;
    size_t row_bytes, rows, row_pitch, slices, slice_pitch;
};

// A pitch of 0 means no gaps. It is empty where the numbers overflow.
struct region region_of_rows(uintptr_t start, size_t row_bytes, size_t rows, size_t row_pitch,
                             size_t slices, size_t slice_pitch);

static inline struct region region_of_bytes(uintptr_t start, size_t bytes)
{
    return region_of_rows(start, bytes, 1, 0, 1, 0);
}

static inline size_t region_bytes(const struct region *region)
{
    return region->row_bytes * region->rows * region->slices;
}

static inline bool regions_may_overlap(const struct region *one, const struct region *other)
{
    return one->start < other->end && other->start < one->end;
}

bool regions_surely_overlap(const struct region *one, const struct region *other);

// Of all its bytes or, if it is large, of pieces spread over it. 0 where it cannot be read: the
// kernel does the reading, so memory that is gone does no harm. Needs the listener's lock.
uint64_t region_hash(const struct region *region);

// The call of the function that a local variable belongs to. While that lasts, its return address
// stays where it is. All zeros for other memory.
struct scope {
    uintptr_t place, return_address;
};

// Finds it only in the calling thread's stack. Never call it under the listener's lock.
struct scope scope_of(uintptr_t address);

bool scope_has_ended(const struct scope *scope);

// Why its contents differ. A return address can linger in the padding of a later call, so a local
// variable that lies below the program's stack pointer is out of scope too.
enum host_fault fault_of_change(const struct region *region, const struct scope *scope);

#endif
