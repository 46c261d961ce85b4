// Finds reads of memory of which no byte has been written. In doubt, a byte counts as written.
#include "accesses.h"

#define WRITTEN(row) (&ROWS(written, VECTOR_WRITTEN)[row])

enum { MOST_RANGES = sizeof(((struct written *)0)->starts) / sizeof(uint64_t) };

void unwritten_forget(struct replay *replay, uint32_t storage)
{
    const uint32_t row = map_get(MAP(WRITTEN), storage, 0);
    if (row) {
        push_row(VECTOR(FREE_WRITTEN), row);
        map_remove(MAP(WRITTEN), storage, 0);
    }
    OBJECT(storage)->memory_flags &= ~MEMORY_UNWRITTEN;
}

static uint64_t gap_to(const struct written *written, uint32_t at, uint64_t start, uint64_t end)
{
    if (start > written->ends[at])
        return start - written->ends[at];
    return written->starts[at] > end ? written->starts[at] - end : 0;
}

// It joins a range that it touches, or the nearest where there is no room for another.
static void add_range(struct written *written, uint64_t start, uint64_t end)
{
    uint32_t nearest = 0;
    for (uint32_t at = 1; at < written->count; at++)
        if (gap_to(written, at, start, end) < gap_to(written, nearest, start, end))
            nearest = at;
    if (!written->count || (gap_to(written, nearest, start, end) && written->count < MOST_RANGES)) {
        nearest = written->count++;
        written->starts[nearest] = written->ends[nearest] = start;
    }
    written->starts[nearest] = start < written->starts[nearest] ? start : written->starts[nearest];
    written->ends[nearest] = end > written->ends[nearest] ? end : written->ends[nearest];
}

void unwritten_note_write(struct replay *replay, const struct access *access)
{
    const struct object *storage = OBJECT(access->storage);
    // Where an image lies in the buffer or image under it is not recorded.
    for (uint32_t under = storage->parent; OBJECT(under)->type == TYPE_MEM;
         under = OBJECT(under)->parent)
        unwritten_forget(replay, under);
    if (!(storage->memory_flags & MEMORY_UNWRITTEN))
        return;
    const uint64_t start = access->region.start, end = region_end(&access->region);
    if (storage->pixel_bytes || (!start && end >= storage->size)) {
        unwritten_forget(replay, access->storage);
        return;
    }
    uint32_t row = map_get(MAP(WRITTEN), access->storage, 0);
    if (!row) {
        row = take_row(VECTOR(WRITTEN), VECTOR(FREE_WRITTEN), sizeof(struct written));
        WRITTEN(row)->count = 0;
        map_set(MAP(WRITTEN), access->storage, 0, row);
    }
    add_range(WRITTEN(row), start, end);
}

// A command behind a user event may get its data from one that has yet to be enqueued.
void unwritten_check(struct replay *replay, const struct replay_step *step,
                     const struct access *access)
{
    const struct object *storage = OBJECT(access->storage), *object = OBJECT(access->object);
    if (!(storage->memory_flags & MEMORY_UNWRITTEN) || step->call->flags & CALL_AFTER_GAP)
        return;
    const uint64_t start = access->region.start, end = region_end(&access->region);
    const struct written *written = WRITTEN(map_get(MAP(WRITTEN), access->storage, 0));
    for (uint32_t at = 0; at < written->count; at++)
        if (start < written->ends[at] && written->starts[at] < end)
            return;
    if (command_awaits_user_event(replay, step->command, true))
        return;
    struct incident incident = access_incident(replay, step, access, INCIDENT_UNWRITTEN);
    if (!storage->pixel_bytes) {
        incident.offset = start - (object == storage ? 0 : object->offset);
        incident.size = end - start;
    }
    incident.is_certain = !written->count;
    incident_count(replay, &incident, object->number);
}
