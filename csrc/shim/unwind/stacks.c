// Unwind caches live in one fixed-size table, so a thread needs no memory of its own. A call locks
// the entry chosen by its frame and call site; threads differ in frame, and so rarely collide.
#include "unwind/stacks.h"

#include "hash.h"
#include "resolve/modules.h"
#include "system.h"
#include "unwind/python_frames.h"
#include "unwind/unwinders.h"
#include "write/notes.h"

#include <errno.h>
#include <stdalign.h>
#include <sys/mman.h>

enum { SET_BITS = 6, WAYS = 8, CACHE_LINE = 64 };

struct cached_stack {
    alignas(CACHE_LINE) atomic_bool in_use;
    uint32_t id;   // 0 until it is known
    uint64_t hash; // of the native frames
    struct unwind_cache cache;
    struct frames frames;
};

static struct cached_stack table[1 << SET_BITS][WAYS];

// Only hints, since an entry is checked against the real stack before it is believed.
static _Atomic uint32_t tags[1 << SET_BITS][WAYS];

static bool try_acquire(struct cached_stack *entry)
{
    return !atomic_exchange_explicit(&entry->in_use, true, memory_order_acquire);
}

// NULL where the whole set is in use.
static struct cached_stack *acquire_entry(const void *frame, uintptr_t caller)
{
    uint64_t key = hash_word(caller << 16, (uintptr_t)frame);
    unsigned set = key >> (64 - SET_BITS);
    uint32_t tag = key;
    for (unsigned way = 0; way < WAYS; way++)
        if (atomic_load_explicit(&tags[set][way], memory_order_relaxed) == tag &&
            try_acquire(&table[set][way]))
            return &table[set][way];

    static _Atomic unsigned turns[1 << SET_BITS];
    for (unsigned tries = 0; tries < WAYS; tries++) {
        unsigned way = atomic_fetch_add_explicit(&turns[set], 1, memory_order_relaxed) % WAYS;
        if (try_acquire(&table[set][way])) {
            atomic_store_explicit(&tags[set][way], tag, memory_order_relaxed);
            return &table[set][way];
        }
    }
    return NULL;
}

static uint64_t hash_frames(const struct cached_stack *entry, enum unwound unwound, uint32_t epoch)
{
    const struct frames *frames = &entry->frames;
    // The epoch tells apart libraries that follow each other at one address.
    uint64_t seed = (uint64_t)epoch << 32 | NOTE_STACK << 1 | frames->truncated;
    return unwound == UNWOUND_FAILED
               ? hash_bulk(seed, frames->words, frames->count * sizeof *frames->words)
               : hash_word(seed, entry->cache.sum);
}

static uint32_t write_stack(struct thread *thread, struct frames *frames, uint64_t hash)
{
    int program_errno = errno;
    uint32_t native_count = frames->count;
    bool native_truncated = frames->truncated;
    for (uint32_t i = 0; i < native_count; i++) {
        struct module *module = module_at(frames->words[i] - 1);
        if (module)
            module_note(thread, module);
    }
    if (python_is_present())
        python_append_frames(thread, frames);
    uint32_t id = note_define(thread, NOTE_STACK, hash, frames->truncated, frames->words,
                              frames->count * sizeof *frames->words);
    frames->count = native_count;
    frames->truncated = native_truncated;
    errno = program_errno;
    return id;
}

static uint32_t find_or_write(struct thread *thread, struct frames *frames, uint64_t hash)
{
    uint32_t id = note_find(hash);
    return id ? id : write_stack(thread, frames, hash);
}

static inline uint32_t identify(struct thread *thread, struct cached_stack *entry,
                                const void *frame, uintptr_t caller)
{
    uint32_t epoch = atomic_load_explicit(&module_epoch, memory_order_acquire);
    enum unwound unwound = unwind_cached(&entry->cache, &entry->frames, frame, epoch);
    if (unwound == UNWOUND_FAILED)
        unwind_general(&entry->frames, caller);
    if (unwound != UNWOUND_SAME) {
        entry->hash = hash_frames(entry, unwound, epoch);
        entry->id = 0;
    }
    if (python_is_present())
        return find_or_write(thread, &entry->frames, python_hash_frames(entry->hash));
    if (!entry->id)
        entry->id = find_or_write(thread, &entry->frames, entry->hash);
    return entry->id;
}

__attribute__((cold)) static uint32_t identify_without_table(struct thread *thread,
                                                             const void *frame, uintptr_t caller)
{
    int program_errno = errno;
    uint32_t id = 0;
    struct cached_stack *spare = map_memory(sizeof *spare);
    if (spare) {
        id = identify(thread, spare, frame, caller);
        munmap(spare, sizeof *spare);
    }
    errno = program_errno;
    return id;
}

uint32_t stack_identify(struct thread *thread, const void *frame, uintptr_t caller)
{
    struct cached_stack *entry = acquire_entry(frame, caller);
    if (!entry)
        return identify_without_table(thread, frame, caller);
    uint32_t id = identify(thread, entry, frame, caller);
    atomic_store_explicit(&entry->in_use, false, memory_order_release);
    return id;
}
