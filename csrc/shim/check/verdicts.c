#include "check/verdicts.h"

#include "hash.h"
#include "write/notes.h"
#include "write/threads.h"

enum { SITE_HISTORIES = 1 << 13, MAX_FAULTS = 4096, FAR_END_BYTES = 16, EXACT_COUNT = 256 };

enum { OVERHEAD_STEP_BYTES = 256 << 10 };

struct tally {
    struct fault_note fault;
    uint64_t launches_written;
    bool has_new_extent;
};

static struct site_history histories[SITE_HISTORIES];
static struct tally tallies[MAX_FAULTS];
static size_t tally_count;
static struct check_totals_note totals;
static uint64_t total_count, total_written;
static int64_t overhead;
static bool has_new_peak;
static _Atomic bool is_write_due;

struct site_history *site_history(const struct fault_subject *subject)
{
    return &histories[hash_word(hash_word(0, subject->launch_stack), subject->kernel) %
                      SITE_HISTORIES];
}

static bool has_grown_enough(uint64_t count, uint64_t written)
{
    return count > written && (written < EXACT_COUNT || count - written > written / 8);
}

static void count(uint64_t *counter, uint64_t added)
{
    const bool is_first = added && !*counter;
    *counter += added;
    total_count += added;
    if (is_first)
        total_written = 0;
    if (has_grown_enough(total_count, total_written))
        is_write_due = true;
}

void verdict_skip(enum skip_reason reason, uint64_t skipped)
{
    count(&totals.skipped[reason], skipped);
}

void verdict_count_overhead(int64_t bytes)
{
    overhead += bytes;
    if (overhead > (int64_t)totals.peak_overhead) { // in steps, which keeps the notes few
        totals.peak_overhead = (uint64_t)(overhead + overhead / 8) + OVERHEAD_STEP_BYTES;
        has_new_peak = is_write_due = true;
    }
}

void verdict_add_fault(const struct fault_note *fault)
{
    struct tally *tally = tallies;
    while (tally < tallies + tally_count &&
           memcmp(&tally->fault.subject, &fault->subject, sizeof fault->subject) != 0)
        tally++;
    if (tally == tallies + MAX_FAULTS) {
        verdict_skip(SKIP_LIMIT, 1);
        return;
    }
    tally_count += tally == tallies + tally_count;
    const struct fault_note earlier = tally->fault;
    if (!earlier.launches || larger(fault->bytes_before, fault->bytes_after) >
                                 larger(earlier.bytes_before, earlier.bytes_after)) {
        tally->fault = *fault;
        tally->has_new_extent = true;
    }
    tally->fault.launches = earlier.launches + 1;
    tally->fault.flags = earlier.flags | fault->flags;
    if (tally->has_new_extent || has_grown_enough(tally->fault.launches, tally->launches_written))
        is_write_due = true;
}

// The judged bytes of a zone that differ from what they were, from the first to the last.
static struct range changed_in(const struct check *check, unsigned side)
{
    const struct zone *zone = &check->zones[side];
    const uint8_t *now =
        check->data + (side == ZONE_AFTER ? range_bytes(check->zones[ZONE_BEFORE].read) : 0);
    const uint8_t *then =
        check->kind == CHECK_GUARDS ? guard_pattern(check_memory(check)) : now + check_bytes(check);
    int64_t first = zone->judged.start - zone->read.start,
            end = zone->judged.end - zone->read.start;
    if (first >= end || !memcmp(now + first, then + first, (size_t)(end - first)))
        return (struct range){0, 0};
    while (now[first] == then[first])
        first++;
    while (now[end - 1] == then[end - 1])
        end--;
    return (struct range){zone->read.start + first, zone->read.start + end};
}

// How far a change reaches from the edge. In a gap between two arguments, the nearer is to blame.
static uint64_t reach(const struct check *check, unsigned side, struct fault_note *fault)
{
    const struct range changed = changed_in(check, side), own = check_memory(check)->range;
    const struct zone *zone = &check->zones[side];
    if (range_is_empty(changed))
        return 0;
    const uint64_t near = side == ZONE_AFTER ? changed.start - own.end : own.start - changed.end;
    const uint64_t far = near + range_bytes(changed);
    if (zone->rival && near + (side == ZONE_BEFORE) > zone->rival - far)
        return 0;
    if (far + FAR_END_BYTES > range_bytes(zone->judged))
        fault->flags |= side == ZONE_AFTER ? FAULT_FILLS_ZONE_AFTER : FAULT_FILLS_ZONE_BEFORE;
    return far;
}

static bool find_overrun(const struct check *check, struct fault_note *fault)
{
    fault->subject.fault = FAULT_OVERRUN;
    fault->subject.is_contended = check->is_contended;
    fault->bytes_before = reach(check, ZONE_BEFORE, fault);
    fault->bytes_after = reach(check, ZONE_AFTER, fault);
    return fault->bytes_before || fault->bytes_after;
}

static bool find_change(const struct check *check, struct fault_note *fault)
{
    struct range changed = changed_in(check, ZONE_BEFORE);
    if (range_is_empty(changed))
        changed = changed_in(check, ZONE_AFTER);
    fault->subject.fault = FAULT_CHANGED_READ_ONLY;
    fault->changed_offset = (uint64_t)(changed.start - check_memory(check)->range.start);
    return !range_is_empty(changed);
}

static bool has_nothing_to_judge(const struct check *check)
{
    const bool lacks_before = range_is_empty(check->zones[ZONE_BEFORE].judged);
    const bool lacks_after = range_is_empty(check->zones[ZONE_AFTER].judged);
    return check->kind == CHECK_NEIGHBOURS ? lacks_before || lacks_after
                                           : lacks_before && lacks_after;
}

void verdict_judge(const struct check *check)
{
    struct memory *memory = check_memory(check);
    struct fault_note fault = {
        .subject = check->subject,
        .flags = check->launches > 1 ? FAULT_AMONG_SEVERAL_LAUNCHES : 0,
        .size = range_bytes(memory->range),
        .work_items = check->work_items,
    };
    const bool is_guards = check->kind == CHECK_GUARDS;
    const bool has_fault =
        !check->has_failed &&
        (check->kind == CHECK_CONTENTS ? find_change : find_overrun)(check, &fault);
    // Where even the far ends of both zones differ, the pattern never arrived.
    const unsigned both = FAULT_FILLS_ZONE_BEFORE | FAULT_FILLS_ZONE_AFTER;
    const bool is_void = check->has_failed || (is_guards && (fault.flags & both) == both);
    if (is_void) {
        verdict_skip(SKIP_FAILED, check->launches);
    } else if (has_fault && is_guards && !check->arms && memory->must_arm) {
        verdict_skip(SKIP_ALREADY_OVERRUN, check->launches);
    } else if (has_fault) {
        verdict_add_fault(&fault);
        count(&totals.made, check->launches);
        *site_history(&check->subject) = (struct site_history){0};
    } else if (has_nothing_to_judge(check)) {
        verdict_skip(SKIP_IN_USE, 1);
    } else {
        count(&totals.made, check->launches);
        site_history(&check->subject)->clean_checks += is_guards && check->arms;
    }
    memory->must_arm |= is_guards && (is_void || has_fault);
}

void check_note(enum note_kind kind, const void *data, size_t bytes)
{
    struct thread *const outer = local.active;
    struct thread *thread = !trace_header || !trace_is_recording() ? NULL
                            : outer                                ? outer
                                                                   : thread_enter();
    if (thread)
        note_write(thread, kind, data, bytes, NULL, 0);
    thread_leave(outer);
}

void verdicts_write(bool is_final)
{
    if (!is_final && !(is_write_due && atomic_exchange(&is_write_due, false)))
        return;
    check_lock();
    for (struct tally *tally = tallies; tally < tallies + tally_count; tally++) {
        const struct fault_note fault = tally->fault;
        if (tally->has_new_extent ||
            (is_final ? fault.launches > tally->launches_written
                      : has_grown_enough(fault.launches, tally->launches_written))) {
            tally->launches_written = fault.launches;
            tally->has_new_extent = false;
            check_unlock();
            check_note(NOTE_FAULT, &fault, sizeof fault);
            check_lock();
        }
    }
    const struct check_totals_note current = totals;
    const bool is_wanted =
        has_new_peak ||
        (is_final ? total_count > total_written : has_grown_enough(total_count, total_written));
    has_new_peak = false;
    total_written = is_wanted ? total_count : total_written;
    check_unlock();
    if (is_wanted)
        check_note(NOTE_CHECK_TOTALS, &current, sizeof current);
}

void verdicts_forget(void)
{
    memset(tallies, 0, tally_count * sizeof *tallies);
    totals = (struct check_totals_note){0};
    tally_count = total_count = total_written = 0;
}
