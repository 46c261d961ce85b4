// Each thread caches its latest unwinds, by the hook's frame and call site. A nested call has a
// `struct thread` of its own, so nothing here is shared or needs a lock.
#include "unwind/stacks.h"

#include "hash.h"
#include "resolve/modules.h"
#include "system.h"
#include "unwind/python_frames.h"
#include "unwind/unwinders.h"
#include "write/notes.h"
#include "write/threads.h"

#include <errno.h>
#include <stdalign.h>

// A few threads make most programs' calls. The rest get less, since an entry in use takes a page.
enum { MOST_SETS = 128, FEW_SETS = 8, WAYS = 4, THREADS_WITH_MOST = 4, CACHE_LINE = 64 };
enum { PYTHON_ID_BITS = 6 };

struct cached_stack {
    alignas(CACHE_LINE) uint32_t id; // 0 until it is known
    bool is_settled;                 // `id` holds if the stack is the same, as it was last time
    uint64_t hash;                   // of the native frames
    struct unwind_cache cache;
    struct frames frames;
};

struct python_id {
    uint64_t key;
    uint32_t id;
};

struct stack_cache {
    struct cached_stack *in_use; // still set if a signal handler jumped out of an unwind
    unsigned set_mask, turn;
    struct python_id python_ids[1 << PYTHON_ID_BITS];
    // Only hints, since an entry is checked against the real stack before it is believed.
    uint32_t tags[MOST_SETS][WAYS];
    struct cached_stack entries[];
};

__attribute__((cold)) static struct stack_cache *make_cache(void)
{
    static _Atomic unsigned made;
    const int program_errno = errno;
    const size_t sets = made++ < THREADS_WITH_MOST ? MOST_SETS : FEW_SETS;
    struct stack_cache *stacks = map_memory(sizeof *stacks + sets * WAYS * sizeof *stacks->entries);
    if (stacks)
        stacks->set_mask = sets - 1;
    errno = program_errno;
    return stacks;
}

HOT uint64_t key_of(const void *frame, uintptr_t caller)
{
    return (caller << 16 ^ (uintptr_t)frame) * 0x9e3779b97f4a7c15U;
}

HOT unsigned set_of(const struct stack_cache *stacks, uint64_t key)
{
    return key >> 56 & stacks->set_mask;
}

HOT uint32_t tag_of(uint64_t key)
{
    return (uint32_t)(key >> 24);
}

HOT struct cached_stack *entry_for(struct stack_cache *stacks, const void *frame, uintptr_t caller)
{
    const uint64_t key = key_of(frame, caller);
    uint32_t *tags = stacks->tags[set_of(stacks, key)];
    unsigned way = 0;
    while (way < WAYS && tags[way] != tag_of(key) && tags[way])
        way++;
    way = way < WAYS ? way : stacks->turn++ % WAYS;
    tags[way] = tag_of(key);
    return &stacks->entries[set_of(stacks, key) * WAYS + way];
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

__attribute__((noinline)) static uint32_t write_stack(struct thread *thread, struct frames *frames,
                                                      uint64_t hash)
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

// NULL where there is no memory for the cache.
HOT struct cached_stack *take_entry(struct thread *thread, const void *frame, uintptr_t caller)
{
    if (UNLIKELY(!thread->stacks)) {
        thread->stacks = make_cache();
        if (!thread->stacks)
            return NULL;
    }
    struct stack_cache *stacks = thread->stacks;
    if (UNLIKELY(stacks->in_use))
        memset(stacks->in_use, 0, sizeof *stacks->in_use);
    struct cached_stack *entry = stacks->in_use = entry_for(stacks, frame, caller);
    entry->is_settled = false;
    atomic_signal_fence(memory_order_seq_cst);
    return entry;
}

HOT void return_entry(struct thread *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->stacks->in_use = NULL;
}

HOT enum unwound unwind(struct cached_stack *entry, const void *frame, uintptr_t caller)
{
    uint32_t epoch = atomic_load_explicit(&module_epoch, memory_order_acquire);
    enum unwound unwound = unwind_cached(&entry->cache, &entry->frames, frame, epoch);
    if (unwound == UNWOUND_FAILED)
        unwind_general(&entry->frames, caller);
    if (unwound != UNWOUND_SAME) {
        entry->hash = hash_frames(entry, unwound, epoch);
        entry->id = 0;
    }
    return unwound;
}

// One native stack serves many Python lines, so the id cannot stay in its entry.
HOT uint32_t identify_with_python(struct thread *thread, struct cached_stack *entry)
{
    const uint64_t key = python_key_of_frames(entry->hash);
    struct python_id *known = &thread->stacks->python_ids[key >> (64 - PYTHON_ID_BITS)];
    if (UNLIKELY(known->key != key)) {
        known->key = 0; // a signal handler may jump out of here
        known->id = find_or_write(thread, &entry->frames, python_hash_frames(entry->hash));
        atomic_signal_fence(memory_order_seq_cst);
        known->key = known->id ? key : 0;
    }
    return known->id;
}

static inline uint32_t identify(struct thread *thread, struct cached_stack *entry,
                                const void *frame, uintptr_t caller)
{
    const enum unwound unwound = unwind(entry, frame, caller);
    if (python_is_present())
        return identify_with_python(thread, entry);
    if (!entry->id)
        entry->id = find_or_write(thread, &entry->frames, entry->hash);
    entry->is_settled = unwound == UNWOUND_SAME;
    return entry->id;
}

__attribute__((noinline)) static uint32_t identify_anew(struct thread *thread, const void *frame,
                                                        uintptr_t caller)
{
    struct cached_stack *entry = take_entry(thread, frame, caller);
    if (UNLIKELY(!entry))
        return 0;
    const uint32_t id = identify(thread, entry, frame, caller);
    return_entry(thread);
    return id;
}

uint64_t stack_hash(struct thread *thread, const void *frame, uintptr_t caller)
{
    struct cached_stack *entry = take_entry(thread, frame, caller);
    if (!entry)
        return 0;
    unwind(entry, frame, caller);
    const uint64_t hash = python_is_present() ? python_hash_frames(entry->hash) : entry->hash;
    return_entry(thread);
    return hash;
}

// A loop's calls end here, in code that saves no register.
uint32_t stack_identify(struct thread *thread, const void *frame, uintptr_t caller)
{
    const struct stack_cache *stacks = thread->stacks;
    const uint64_t key = key_of(frame, caller);
    const unsigned set = LIKELY(stacks) ? set_of(stacks, key) : 0;
    for (unsigned way = 0; LIKELY(stacks) && way < WAYS; way++) {
        const struct cached_stack *entry = &stacks->entries[set * WAYS + way];
        if (LIKELY(stacks->tags[set][way] == tag_of(key))) {
            const uint32_t epoch = atomic_load_explicit(&module_epoch, memory_order_acquire);
            if (LIKELY(entry->is_settled && unwind_is_same(&entry->cache, frame, epoch)))
                return entry->id;
            break;
        }
    }
    return identify_anew(thread, frame, caller);
}
