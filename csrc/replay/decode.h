// Checks raw records and joins them into calls and notes. cffi reads this file too.
#ifndef CLSHIM_DECODE_H
#define CLSHIM_DECODE_H

#include "format.h"

#include <stdbool.h>
#include <stddef.h>

// Further bits of a call's flags, beside enum call_flag.
enum decoded_flag {
    CALL_IN_FLIGHT = 0x40, // from a thread's slot
    CALL_AFTER_GAP = 0x80, // earlier records were lost
};

struct call {
    uint64_t index;
    int64_t start_ns;
    int64_t duration_ns; // -1 where the call had not returned
    uint32_t tid;
    uint32_t stack;
    int32_t status;
    uint32_t first_operand;
    uint32_t operand_count;
    uint16_t function;
    uint16_t thread;
    uint8_t flags;
};

// The replay fills in `object` and `references`.
struct operand {
    uint64_t value;
    uint64_t object;     // its number among those of its type, or 0 where the handle is unknown
    uint32_t references; // the program's, after the call
    uint8_t role;
};

struct note {
    uint32_t kind;
    uint32_t first_byte;
    uint32_t bytes;
};

struct decoder {
    uint64_t start_ticks;
    double tick_ns;
    int64_t origin_ns; // the time to give for start_ticks
    uint64_t reserved_records;
    uint64_t possible_holes; // one for each thread that the ending interrupted
    bool is_running;         // an unfinished record then ends the reading, until the next try

    // What the latest decode() gave. Each has room for all that its records could hold.
    struct call *calls;
    struct operand *operands;
    struct note *notes;
    uint8_t *note_bytes;
    size_t call_count, operand_count, note_count, note_byte_count;

    uint64_t records_seen, calls_seen;
    uint64_t damaged_records;
    uint64_t holes, hole_length; // runs of records that were reserved but never written
    uint32_t tids[65536];
};

// Gives the number of records that it has used up. The rest must come again, with what follows.
size_t decode(struct decoder *decoder, const uint64_t *records, size_t count);

// Gives the calls in flight. Releases are left out, since they also have records.
void decode_slots(struct decoder *decoder, const uint64_t *slots, size_t count);

#endif
