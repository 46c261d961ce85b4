// Appends records to the trace file, through shared mappings, in one order for all threads.
#ifndef CLSHIM_WRITER_H
#define CLSHIM_WRITER_H

#include "check.h"
#include "write/trace_file.h"

#include <string.h>

enum { PREFETCH_BYTES = 768 };

// A thread's view of the file. Threads in the same window share its mapping.
struct writer {
    uint64_t first, count; // the records that `records` reaches
    uint64_t *records;
    char *window;
    size_t window_offset;
    struct writer *next;
};

// Needs the lock.
void writer_register(struct writer *writer);
void writers_abandon(void);

uint64_t *writer_move(struct writer *writer, uint64_t index);

static inline uint64_t writer_reserve(uint64_t records)
{
    return __atomic_fetch_add(&trace_header->reserved_records, records, __ATOMIC_RELAXED);
}

// NULL once recording has stopped.
static inline uint64_t *writer_locate(struct writer *writer, uint64_t index)
{
    if (__builtin_expect(index - writer->first >= writer->count, false))
        return writer_move(writer, index);
    uint64_t *place = writer->records + (index - writer->first) * RECORD_WORDS;
    // The next locked instruction would wait for a store to a cold line.
    __builtin_prefetch((const void *)((uintptr_t)place + PREFETCH_BYTES), true);
    return place;
}

// The first word holds the kind and the check, and goes last: a kill leaves all or nothing.
static inline void record_commit(uint64_t *place, const uint64_t words[RECORD_WORDS])
{
    const uint64_t first = words[0] | (uint64_t)record_check(words) << CHECK_SHIFT;
    __atomic_store_n(place, first, __ATOMIC_RELEASE);
}

static inline void record_store(uint64_t *place, const uint64_t words[RECORD_WORDS])
{
    if (!place)
        return;
    place[1] = words[1];
    place[2] = words[2];
    place[3] = words[3];
    place[4] = words[4];
    place[5] = words[5];
    record_commit(place, words);
}

#endif
