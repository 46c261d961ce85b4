// Two unwinders for the calling thread's stack. Both stop at Python's interpreter loop.
#ifndef CLSHIM_UNWINDERS_H
#define CLSHIM_UNWINDERS_H

#include "unwind/frame_rules.h"
#include "unwind/stacks.h"

// libgcc's unwinder: any frame with unwind information, on any processor, in microseconds.
void unwind_general(struct frames *frames, uintptr_t caller);

// Where a frame saved its return address and rbp, as offsets above the hook's frame.
struct frame_slots {
    uint32_t address, rbp;
};

struct cached_frame {
    uintptr_t address;
    struct frame_rule rule;
    struct frame_slots slots;
};

// The result of the last unwind, which the next one checks and reuses. All zeros is empty.
struct unwind_cache {
    uint32_t epoch;
    uint32_t count;
    uint32_t summed; // how many frames are in `sum`
    bool uses_rbp;
    uint64_t sum; // of a hash of each frame and its depth, so a change costs only its own frames
    struct cached_frame frames[MAX_FRAMES + 1];
};

enum unwound { UNWOUND_SAME, UNWOUND_CHANGED, UNWOUND_FAILED };

// Unwinds ordinary x86-64 frames, in a nanosecond or two each. It rewrites only what has changed,
// so `frames` must be as the last call with this cache left it, unless that call failed.
enum unwound unwind_cached(struct unwind_cache *cache, struct frames *frames, const void *frame,
                           uint32_t epoch);

#endif
