// What the writer and the reader of a trace must compute alike.
#ifndef CLSHIM_CHECK_H
#define CLSHIM_CHECK_H

#include "format.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { VALUE_SLOTS = 0x80 };

// Where a role's previous value is kept. All actions on one type of object share a slot.
static inline unsigned value_slot(unsigned role)
{
    return role < ACTION_USE ? role : TOKEN_ENTER + (role & ~ACTION_MASK);
}

static inline size_t whole_words(size_t bytes)
{
    return (bytes + 7) / 8 * 8;
}

static inline uint64_t rotate_left(uint64_t word, unsigned bits)
{
    return word << (bits & 63) | word >> (-bits & 63);
}

static inline uint64_t seal(uint32_t value)
{
    return (uint64_t)~value << 32 | value;
}

// A buffer's check is a polynomial in its bytes, so that a writer can add several at once.
static const uint32_t CHECK_BASE = 0x2c9277b5;

static inline uint32_t check_seed(uint32_t packet)
{
    return ~packet;
}

struct fletcher {
    uint64_t sum, sum_of_sums;
};

static inline struct fletcher fletcher_add(struct fletcher sums, const void *words, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)words + at, sizeof word);
        sums.sum += word;
        sums.sum_of_sums += sums.sum;
    }
    return sums;
}

// A CRC in software would cost more than all else that the shim does with a packet.
static inline uint64_t packet_check(const struct packet_header *header, const void *tokens,
                                    const void *times)
{
    struct fletcher sums = {0};
    sums = fletcher_add(sums, header, offsetof(struct packet_header, check));
    sums = fletcher_add(sums, tokens, whole_words(header->token_bytes));
    sums = fletcher_add(sums, times, whole_words(header->time_bytes));
    return sums.sum ^ rotate_left(sums.sum_of_sums, 29);
}

#endif
