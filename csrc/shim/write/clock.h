// Time in ticks: the processor's counter where the kernel trusts it, else nanoseconds.
#ifndef CLSHIM_CLOCK_H
#define CLSHIM_CLOCK_H

#include "format.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#if defined(__x86_64__) && !defined(CLSHIM_PORTABLE)
#define CLOCK_HAS_COUNTER 1
#endif

extern bool clock_uses_counter;
extern _Atomic uint64_t clock_calibration_due;

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline uint64_t clock_ticks(void)
{
#ifdef CLOCK_HAS_COUNTER
    if (__builtin_expect(clock_uses_counter, true))
        return __builtin_ia32_rdtsc();
#endif
    return (uint64_t)clock_ns(CLOCK_MONOTONIC);
}

void clock_start(struct file_header *header);

// Measures the length of a tick over the whole run so far. It is due each time the run time has
// doubled, so the header is accurate however the process ends.
void clock_calibrate(struct file_header *header);

#endif
