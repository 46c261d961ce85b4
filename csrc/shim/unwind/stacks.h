// Unwinds the calling thread's stack, and turns it into the id of a NOTE_STACK.
#ifndef CLSHIM_STACKS_H
#define CLSHIM_STACKS_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_FRAMES = 128 };

// A stack as a NOTE_STACK holds it: innermost frame first.
struct frames {
    uint32_t count;
    bool truncated;
    uint64_t words[MAX_FRAMES];
};

// False where there is no room, which marks the stack as truncated.
static inline bool frames_append(struct frames *frames, uint64_t word)
{
    if (frames->count == MAX_FRAMES) {
        frames->truncated = true;
        return false;
    }
    frames->words[frames->count++] = word;
    return true;
}

struct thread;

// `frame` and `caller` are __builtin_frame_address(0) and __builtin_return_address(0) of the
// function that the program called, so the stack starts at `caller`. 0 means no stack.
// Keeps errno. A signal handler may enter it again, with another `struct thread`.
uint32_t stack_identify(struct thread *thread, const void *frame, uintptr_t caller);

// The same stack's hash, which writes nothing to the trace.
uint64_t stack_hash(struct thread *thread, const void *frame, uintptr_t caller);

#endif
