// A hash for what is hashed on every call: it takes 32 bytes in the time that hash_bytes takes 8.
#ifndef CLSHIM_HASH_BULK_H
#define CLSHIM_HASH_BULK_H

#include "hash.h"

#ifdef __SIZEOF_INT128__

static inline uint64_t hash_two_words(uint64_t hash, const unsigned char *data)
{
    uint64_t first, second;
    memcpy(&first, data, sizeof first);
    memcpy(&second, data + sizeof first, sizeof second);
    unsigned __int128 product = (unsigned __int128)(first ^ 0x9e3779b97f4a7c15U) * (second ^ hash);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bulk(uint64_t seed, const void *data, size_t bytes)
{
    enum { HALF = 16, BLOCK = 32 };
    // The last block overlaps the one before it, or is padded.
    unsigned char padded[BLOCK] = {0};
    const unsigned char *last =
        bytes < BLOCK ? memcpy(padded, data, bytes) : (const unsigned char *)data + bytes - BLOCK;
    uint64_t left = hash_word(hash_word(0, seed), bytes);
    uint64_t right = ~left;
    for (const unsigned char *next = data; bytes > BLOCK; next += BLOCK, bytes -= BLOCK) {
        left = hash_two_words(left, next);
        right = hash_two_words(right, next + HALF);
    }
    return hash_word(hash_word(0, hash_two_words(left, last)), hash_two_words(right, last + HALF));
}

#else
#define hash_bulk hash_bytes
#endif

#endif
