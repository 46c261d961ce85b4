// A stack as a NOTE_STACK holds it: innermost frame first.
#ifndef CLSHIM_FRAMES_H
#define CLSHIM_FRAMES_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_FRAMES = 128 };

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

#endif
