// Makes room for a checkpoint's rows, which Python copies in by the names of their fields.
#include "state.h"

bool replay_extend(struct replay *replay, uint32_t vector, size_t rows, size_t row_bytes)
{
    if (setjmp(on_exhaustion))
        return false;
    while (replay->vectors[vector].count < rows)
        vector_push(&replay->vectors[vector], row_bytes);
    return true;
}

bool replay_fill_map(struct replay *replay, uint32_t map, const void *entries, size_t count)
{
    if (setjmp(on_exhaustion))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct map_entry *entry = (const struct map_entry *)entries + i;
        map_set(&replay->maps[map], entry->key, entry->kind, entry->value);
    }
    return true;
}
