// Two unwinders for the calling thread's stack. Both stop at Python's interpreter loop.
#ifndef CLSHIM_UNWINDERS_H
#define CLSHIM_UNWINDERS_H

#include "compiler.h"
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
    uint64_t hash; // of the address and the depth
};

// A stack word that an unwind read.
struct probe {
    uintptr_t value;
    uint32_t slot;
    uint16_t depth;
    bool is_return_address;
};

enum { MAX_PROBES_PER_FRAME = 3 };

// The result of the last unwind, which the next one checks and reuses. All zeros is empty.
struct unwind_cache {
    uint32_t epoch;
    uint32_t count;
    uint32_t summed; // how many frames are in `sum`
    uint32_t probe_count;
    uint64_t sum; // of a hash of each frame and its depth, so a change costs only its own frames
    struct probe probes[MAX_PROBES_PER_FRAME * MAX_FRAMES + 1]; // and one more, which never holds
    struct cached_frame frames[MAX_FRAMES + 1];
};

// The first probe, from this one on, whose word has changed.
HOT const struct probe *first_change(const struct probe *probe, const void *frame)
{
    for (;; probe += 8) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++)
            if (UNLIKELY(*(const uintptr_t *)((const char *)frame + probe[i].slot) !=
                         probe[i].value))
                return &probe[i];
    }
}

// Whether unwind_cached() would give UNWOUND_SAME.
HOT bool unwind_is_same(const struct unwind_cache *cache, const void *frame, uint32_t epoch)
{
    return cache->epoch == epoch && cache->probe_count &&
           first_change(cache->probes, frame) == &cache->probes[cache->probe_count];
}

enum unwound { UNWOUND_SAME, UNWOUND_CHANGED, UNWOUND_FAILED };

// Unwinds ordinary x86-64 frames, in a nanosecond or two each. It rewrites only what has changed,
// so `frames` must be as the last call with this cache left it, unless that call failed.
enum unwound unwind_cached(struct unwind_cache *cache, struct frames *frames, const void *frame,
                           uint32_t epoch);

#endif
