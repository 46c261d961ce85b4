#include "write/clock.h"

#include "check.h"
#include "system.h"

#include <string.h>

enum { LEAST_CALIBRATION_NS = 50000, PAIRING_TRIES = 3 };

bool clock_uses_counter;
_Atomic uint64_t clock_calibration_due;

// Reads both clocks at one moment. Keeps the quickest try, as the least likely to be preempted.
static void read_both(uint64_t *ticks, int64_t *ns)
{
    uint64_t quickest = 0;
    for (int attempt = 0; attempt < PAIRING_TRIES; attempt++) {
        const uint64_t before = clock_ticks();
        const int64_t now = clock_ns(CLOCK_MONOTONIC);
        const uint64_t spent = clock_ticks() - before;
        if (!attempt || spent < quickest) {
            quickest = spent;
            *ticks = before + spent / 2;
            *ns = now;
        }
    }
}

void clock_start(struct file_header *header)
{
#ifdef CLOCK_HAS_COUNTER
    char source[8];
    read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                    sizeof source);
    clock_uses_counter = !strcmp(source, "tsc\n");
#endif
    read_both(&header->start_ticks, &header->start_monotonic_ns);
    header->start_wall_ns = clock_ns(CLOCK_REALTIME);
}

void clock_calibrate(struct file_header *header)
{
    uint64_t ticks;
    int64_t ns;
    do
        read_both(&ticks, &ns);
    while (ns - header->start_monotonic_ns < LEAST_CALIBRATION_NS);

    const uint64_t elapsed = ticks - header->start_ticks;
    const float tick_ns = (float)((double)(ns - header->start_monotonic_ns) / (double)elapsed);
    uint32_t bits;
    memcpy(&bits, &tick_ns, sizeof bits);
    __atomic_store_n(&header->tick_ns, seal(bits), __ATOMIC_RELAXED);
    atomic_store_explicit(&clock_calibration_due, ticks + elapsed, memory_order_relaxed);
}
