// Judges finished checks, and keeps the totals that go into the trace.
#ifndef CLSHIM_CHECK_VERDICTS_H
#define CLSHIM_CHECK_VERDICTS_H

#include "check/pending.h"

// What has been seen of one kernel's launches from one stack. Rarely, two share these.
struct site_history {
    uint32_t launches, clean_checks; // since its last fault
};

// These need the lock.
struct site_history *site_history(const struct fault_subject *subject);
void verdict_judge(const struct check *check);
void verdict_add_fault(const struct fault_note *fault);
void verdict_skip(enum skip_reason reason, uint64_t count);
void verdict_count_overhead(int64_t bytes); // memory that we take, or give back
void verdicts_forget(void);

// Writes the totals that have changed. The more they are, the rarer that is, until the end.
void verdicts_write(bool is_final);

// From inside a call or outside.
void check_note(enum note_kind kind, const void *data, size_t bytes);

#endif
