#include "host_pointer/region.h"

#include "hash.h"
#include "write/threads.h"

#include <sys/uio.h>
#include <unistd.h>
#include <unwind.h>

enum { MOST_HASHED_BYTES = 256 << 10, MOST_PIECES = 64, PIECE_BYTES = 1024 };
enum { LARGEST_STACK = 16 << 20 };

struct region region_of_rows(uintptr_t start, size_t row_bytes, size_t rows, size_t row_pitch,
                             size_t slices, size_t slice_pitch)
{
    row_pitch = row_pitch ? row_pitch : row_bytes;
    slice_pitch = slice_pitch ? slice_pitch : rows * row_pitch;
    const uintptr_t end = start + (slices - 1) * slice_pitch + (rows - 1) * row_pitch + row_bytes;
    if (!start || !row_bytes || !rows || !slices || end <= start)
        return (struct region){0};
    if (end - start == row_bytes * rows * slices)
        return (struct region){start, end, end - start, 1, end - start, 1, end - start};
    return (struct region){start, end, row_bytes, rows, row_pitch, slices, slice_pitch};
}

bool regions_surely_overlap(const struct region *one, const struct region *other)
{
    return one->start < other->start + other->row_bytes &&
           other->start < one->start + one->row_bytes;
}

static bool read_safely(void *copy, size_t bytes, const struct iovec *pieces, size_t count)
{
    const struct iovec whole = {copy, bytes};
    return process_vm_readv(getpid(), &whole, 1, pieces, count, 0) == (ssize_t)bytes;
}

// The nth of `count` numbers that are spread evenly from 0 to `last`.
static size_t spread(size_t nth, size_t count, size_t last)
{
    return count > 1 ? (size_t)((unsigned __int128)last * nth / (count - 1)) : 0;
}

uint64_t region_hash(const struct region *region)
{
    static unsigned char copy[MOST_HASHED_BYTES];
    static struct iovec pieces[MOST_PIECES];
    const size_t rows = region->rows * region->slices;
    const bool is_whole = rows <= MOST_PIECES && region_bytes(region) <= MOST_HASHED_BYTES;
    const size_t count = is_whole ? rows : MOST_PIECES;
    const size_t bytes =
        is_whole || region->row_bytes < PIECE_BYTES ? region->row_bytes : PIECE_BYTES;
    for (size_t i = 0; i < count; i++) {
        const size_t row = spread(i, count, rows - 1);
        const uintptr_t start = region->start + row / region->rows * region->slice_pitch +
                                row % region->rows * region->row_pitch +
                                spread(i, count, region->row_bytes - bytes);
        pieces[i] = (struct iovec){(void *)start, bytes};
    }
    if (!count || !read_safely(copy, count * bytes, pieces, count))
        return 0;
    return hash_bulk(0, copy, count * bytes) | 1;
}

struct search {
    uintptr_t address;
    struct scope scope;
};

// At each step, the frame address is that of the function before, and the instruction pointer is
// where that one returns to. On x86-64 the two lie side by side; elsewhere nothing is found.
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    struct search *search = argument;
    int is_interrupted = 0;
    const uintptr_t return_address = _Unwind_GetIPInfo(context, &is_interrupted);
    const uintptr_t place = _Unwind_GetCFA(context) - sizeof(uintptr_t);
    if (is_interrupted || !return_address) // a signal's handler may be on another stack
        return _URC_END_OF_STACK;
    if (place <= search->address)
        return _URC_NO_REASON;
    if (*(const uintptr_t *)place == return_address)
        search->scope = (struct scope){place, return_address};
    return _URC_END_OF_STACK;
}

struct scope scope_of(uintptr_t address)
{
    struct search search = {.address = address};
    if (address - (uintptr_t)__builtin_frame_address(0) < LARGEST_STACK)
        _Unwind_Backtrace(visit, &search);
    return search.scope;
}

bool scope_has_ended(const struct scope *scope)
{
    uintptr_t found;
    const struct iovec place = {(void *)scope->place, sizeof found};
    return scope->place && read_safely(&found, sizeof found, &place, 1) &&
           found != scope->return_address;
}

enum host_fault fault_of_change(const struct region *region, const struct scope *scope)
{
    const uintptr_t frame = (uintptr_t)local.outer_frame;
    const bool is_this_stack = scope->place && scope->place - frame < LARGEST_STACK;
    return is_this_stack && region->start < frame ? HOST_OUT_OF_SCOPE : HOST_CHANGED;
}
