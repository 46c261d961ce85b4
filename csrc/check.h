// The checks by which a reader notices damage.
#ifndef CLSHIM_CHECK_H
#define CLSHIM_CHECK_H

#include <stdint.h>

enum { RECORD_WORDS = 6, CHECK_SHIFT = 16 };

static inline uint64_t rotate_left(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

// Any change within one byte changes the result. The record's own check does not count.
static inline uint16_t record_check(const uint64_t words[RECORD_WORDS])
{
    uint64_t sum = (words[0] & ~((uint64_t)0xffff << CHECK_SHIFT)) ^ rotate_left(words[1], 3) ^
                   rotate_left(words[2], 6) ^ rotate_left(words[3], 9) ^ rotate_left(words[4], 12) ^
                   rotate_left(words[5], 15);
    sum ^= sum >> 32;
    return (uint16_t)(sum ^ sum >> 16 ^ 0xa5c3);
}

static inline uint64_t seal(uint32_t value)
{
    return (uint64_t)~value << 32 | value;
}

#endif
