// Series, the origins that make them up, and their samples over time. Samples lengthen with the
// run, so their number grows with its logarithm.
#include "state.h"

enum { RESOLUTION = 512, POINTS_PER_HALVING = 1 << 18, SHORTEST_SAMPLE_NS = 500000 };
enum { LEAST_NEW_RISE = 10 }; // objects: fewer are churn, and make no new latest peak

static uint32_t series_for(struct replay *replay, unsigned kind, int32_t site, uint32_t name)
{
    const uint64_t key = (uint64_t)name << 32 | (uint32_t)site;
    uint32_t row = map_get(MAP(SERIES), key, kind);
    if (!row) {
        row = (uint32_t)replay->vectors[TABLE_SERIES].count;
        *PUSH(series, TABLE_SERIES) = (struct series){.site = site, .name = name, .kind = kind};
        map_set(MAP(SERIES), key, kind, row);
    }
    return row;
}

// `subject` is a launched kernel's name, or the stack that created the memory in a backlog.
uint32_t origin_for(struct replay *replay, unsigned kind, uint32_t stack, uint32_t subject,
                    uint16_t function)
{
    const uint64_t key = (uint64_t)subject << 32 | stack;
    uint32_t row = map_get(MAP(ORIGINS), key, (uint32_t)function << 8 | kind);
    if (!row) {
        row = (uint32_t)replay->vectors[TABLE_ORIGINS].count;
        const uint32_t series =
            series_for(replay, kind, STACK(stack)->site, kind == KIND_LAUNCHES ? subject : 0);
        *PUSH(origin, TABLE_ORIGINS) = (struct origin){
            .series = series,
            .stack = stack,
            .created_stack = kind == KIND_BACKLOG ? subject : 0,
            .function = function,
        };
        map_set(MAP(ORIGINS), key, (uint32_t)function << 8 | kind, row);
    }
    return row;
}

struct series *origin_count_creation(struct replay *replay, uint32_t origin, uint64_t size)
{
    struct series *series = SERIES(ORIGIN(origin)->series);
    ORIGIN(origin)->created++;
    ORIGIN(origin)->created_bytes += size;
    ORIGIN(origin)->last_call = replay->totals.calls;
    series->last_call = (uint64_t)replay->totals.calls;
    series->last_ns = replay->totals.now_ns;
    if (!series->created++) {
        series->first_call = series->last_call;
        series->first_ns = series->last_ns;
    }
    series->largest = size > series->largest ? size : series->largest;
    return series;
}

// A new peak only increments an epoch. Each origin saves its share lazily, before it next changes.
static inline void save_shares(const struct replay *replay, struct origin *origin)
{
    if (origin->epoch != replay->peak_epoch) {
        origin->epoch = replay->peak_epoch;
        origin->count_at_peak = origin->count;
        origin->bytes_at_peak = origin->bytes;
    }
    if (origin->series_epoch != SERIES(origin->series)->peak_epoch) {
        origin->series_epoch = SERIES(origin->series)->peak_epoch;
        origin->count_at_series_peak = origin->count;
        origin->bytes_at_series_peak = origin->bytes;
        origin->rising_calls_at_series_peak = origin->rising_calls;
    }
    if (origin->latest_peak_epoch != SERIES(origin->series)->latest_peak.epoch) {
        origin->latest_peak_epoch = SERIES(origin->series)->latest_peak.epoch;
        origin->count_at_latest_peak = origin->count;
        origin->bytes_at_latest_peak = origin->bytes;
        origin->rising_calls_at_latest_peak = origin->rising_calls;
    }
}

static inline int64_t larger(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

static inline void change_series(struct replay *replay, uint32_t row, int64_t count, int64_t bytes)
{
    struct series *series = SERIES(row);
    if (!series->has_changed) {
        series->has_changed = true;
        series->least_count = series->most_count = series->count;
        series->least_bytes = series->most_bytes = series->bytes;
        push_row(VECTOR(CHANGED_SERIES), row);
    }
    series->count += count;
    series->bytes += bytes;
    series->least_count = -larger(-series->least_count, -series->count);
    series->most_count = larger(series->most_count, series->count);
    series->least_bytes = -larger(-series->least_bytes, -series->bytes);
    series->most_bytes = larger(series->most_bytes, series->bytes);
    if (series->count > series->peak_count ||
        (series->count == series->peak_count && series->bytes > series->peak_bytes)) {
        series->peak_count = series->count;
        series->peak_bytes = series->bytes;
        series->peak_ns = replay->totals.now_ns;
        series->peak_call = (uint64_t)replay->totals.calls;
        series->commands_at_peak = replay->totals.commands;
        series->launches_at_peak = replay->totals.launches;
        series->waits_at_peak = replay->totals.waits;
        series->revisited_at_peak = series->revisited;
        series->peak_epoch++;
    }
}

static inline void follow_latest_peak(const struct totals *totals, struct series *series)
{
    struct latest_peak *latest_peak = &series->latest_peak;
    if (series->count < latest_peak->least_count_since) {
        latest_peak->least_count_since = series->count;
    } else if (series->count > latest_peak->count ||
               series->count - latest_peak->least_count_since >= LEAST_NEW_RISE) {
        *latest_peak = (struct latest_peak){
            .count = series->count,
            .bytes = series->bytes,
            .ns = totals->now_ns,
            .call = (uint64_t)totals->calls,
            .epoch = latest_peak->epoch + 1,
            .commands = totals->commands,
            .launches = totals->launches,
            .waits = totals->waits,
            .revisited = series->revisited,
            .least_count_since = series->count,
        };
    }
}

static inline void follow_rise(const struct totals *totals, struct origin *origin)
{
    if (origin->count == 1) {
        origin->empty_call = totals->calls;
        origin->most_count = 0;
    }
    if (origin->count > origin->most_count) {
        origin->most_count = origin->count;
        origin->rising_calls = totals->calls - origin->empty_call;
    }
}

static inline void follow_backlog(const struct totals *totals, struct series *series)
{
    const int64_t held = totals->bytes + totals->backlog_bytes;
    if (series->count == 1)
        series->bytes_before_backlog = held;
    series->most_added_bytes =
        larger(series->most_added_bytes, held - series->bytes_before_backlog);
}

void origin_change(struct replay *replay, uint32_t row, int64_t count, int64_t bytes)
{
    struct origin *origin = ORIGIN(row);
    struct totals *totals = &replay->totals;
    save_shares(replay, origin);
    origin->count += count;
    origin->bytes += bytes;
    change_series(replay, origin->series, count, bytes);

    const unsigned kind = SERIES(origin->series)->kind;
    if (kind != KIND_LAUNCHES) {
        follow_latest_peak(totals, SERIES(origin->series));
        if (count > 0)
            follow_rise(totals, origin);
    }
    if (kind == KIND_BACKLOG) {
        totals->backlog_bytes += bytes;
        if (count > 0)
            follow_backlog(totals, SERIES(origin->series));
        replay->sample.most_backlog_bytes =
            larger(replay->sample.most_backlog_bytes, totals->backlog_bytes);
    } else if (kind < TYPE_COUNT) {
        change_series(replay, kind, count, bytes);
        totals->bytes += bytes;
        totals->objects += count;
        replay->sample.most_bytes = larger(replay->sample.most_bytes, totals->bytes);
        if (totals->bytes > totals->peak_bytes ||
            (totals->bytes == totals->peak_bytes && totals->objects > totals->objects_at_peak)) {
            totals->peak_bytes = totals->bytes;
            totals->objects_at_peak = totals->objects;
            totals->peak_ns = totals->now_ns;
            replay->peak_epoch++;
        }
    }
}

static void close_sample(struct replay *replay)
{
    const struct totals *totals = &replay->totals;
    const uint32_t number = (uint32_t)replay->vectors[TABLE_SAMPLES].count;
    for (size_t i = 0; i < VECTOR(CHANGED_SERIES)->count; i++) {
        const uint32_t row = ((uint32_t *)VECTOR(CHANGED_SERIES)->rows)[i];
        struct series *series = SERIES(row);
        series->has_changed = false;
        *PUSH(point, TABLE_POINTS) = (struct point){series->count,
                                                    series->least_count,
                                                    series->most_count,
                                                    series->bytes,
                                                    series->least_bytes,
                                                    series->most_bytes,
                                                    row,
                                                    number};
    }
    VECTOR(CHANGED_SERIES)->count = 0;

    struct sample *sample = PUSH(sample, TABLE_SAMPLES);
    *sample = replay->sample;
    sample->end_ns = totals->now_ns;
    sample->calls = totals->calls;
    sample->commands = totals->commands;
    sample->work_items = totals->work_items;
    sample->builds = totals->builds;
    sample->launches = totals->launches;
    sample->waits = totals->waits;
    sample->bytes = totals->bytes;
    replay->sample_end_call = 0;
}

static void open_sample(struct replay *replay, int64_t start_ns)
{
    const struct totals *totals = &replay->totals;
    const size_t halvings = replay->vectors[TABLE_POINTS].count / POINTS_PER_HALVING;
    const int64_t resolution = RESOLUTION >> (halvings < 7 ? halvings : 7);
    replay->sample = (struct sample){
        .start_ns = larger(start_ns, totals->now_ns),
        .most_bytes = totals->bytes,
        .most_backlog_bytes = totals->backlog_bytes,
    };
    replay->sample_end_call = totals->calls + larger(1, totals->calls / resolution);
    replay->sample_end_ns =
        replay->sample.start_ns + larger(SHORTEST_SAMPLE_NS, replay->sample.start_ns / resolution);
}

// A long call gets a sample of its own.
void timeline_advance(struct replay *replay, const struct replay_step *step)
{
    if (replay->totals.calls >= replay->sample_end_call || step->end_ns >= replay->sample_end_ns) {
        if (replay->sample_end_call)
            close_sample(replay);
        open_sample(replay, step->call->start_ns);
    }
    replay->totals.now_ns = larger(replay->totals.now_ns, step->end_ns);
}

void timeline_settle(struct replay *replay)
{
    if (replay->sample_end_call)
        close_sample(replay);
    for (size_t row = 1; row < replay->vectors[TABLE_ORIGINS].count; row++)
        save_shares(replay, ORIGIN(row));
}
