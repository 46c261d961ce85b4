// Two ways to list the calling thread's return addresses. Both stop at Python's interpreter loop.
#ifndef CLSHIM_UNWINDERS_H
#define CLSHIM_UNWINDERS_H

#include "unwind/frame_rules.h"
#include "unwind/frames.h"

// Follows any frame that has unwind information, on any processor, in some microseconds.
void unwind_general(struct frames *frames, uintptr_t caller);

// Where a frame's return address and its rbp were saved, in bytes above the hook's frame.
struct places {
    uint32_t address, rbp;
};

// What the quick way found at one frame.
struct step {
    uintptr_t address;
    struct frame_rule rule;
    struct places places;
};

// The quick way's last walk. All zeros is a valid start.
struct trail {
    uint32_t epoch;
    uint32_t count;
    uint32_t summed; // the steps whose frames are in `sum`
    bool uses_rbp;
    uint64_t sum; // of a hash of each frame and its depth, so a change costs only its own frames
    struct step steps[MAX_FRAMES + 1];
};

enum unwound { UNWOUND_SAME, UNWOUND_CHANGED, UNWOUND_FAILED };

// Follows ordinary x86-64 frames, in a nanosecond or two each. It rewrites only what has changed,
// so `frames` must be as the last call with this trail left it, unless that call failed.
enum unwound unwind_quickly(struct trail *trail, struct frames *frames, const void *frame,
                            uint32_t epoch);

#endif
