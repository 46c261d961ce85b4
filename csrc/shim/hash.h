// A quick 64-bit hash for telling stacks, names and sources apart.
#ifndef CLSHIM_HASH_H
#define CLSHIM_HASH_H

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U + 0x2545f4914f6cdd1dU;
    return hash ^ (hash >> 29);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes)
{
    const unsigned char *next = data;
    hash = hash_word(hash, bytes);
    for (size_t step = sizeof hash; bytes; next += step, bytes -= step) {
        uint64_t word = 0;
        step = bytes < step ? bytes : step;
        memcpy(&word, next, step);
        hash = hash_word(hash, word);
    }
    return hash;
}

#endif
