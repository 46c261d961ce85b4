// An unwind depends only on the stack words that it reads, so if they are unchanged, so is the
// stack. They are checked in the order of the unwind, so each check reads only what a fresh unwind
// would: never a stale or unmapped slot.
#include "unwind/unwinders.h"

#include "compiler.h"
#include "hash.h"

#if defined(__x86_64__) && defined(__LP64__) && !defined(CLSHIM_PORTABLE)

enum { WORD = sizeof(uintptr_t) };

// The hook's frame starts with its caller's rbp, and then the return address.
static const struct frame_slots first_slots = {.rbp = 0, .address = WORD};

static uintptr_t word_at(const char *frame, uintptr_t slot)
{
    return *(const uintptr_t *)(frame + slot);
}

static struct frame_slots move_to(uint32_t address, struct frame_slots from, struct frame_rule rule)
{
    return (struct frame_slots){address, rule.rbp_below ? address - rule.rbp_below : from.rbp};
}

static bool is_further_up(uintptr_t slot, struct frame_slots from)
{
    return slot > from.address && slot <= INT32_MAX;
}

// The caller's slots, for a frame whose size varies. Zeros if they are on another stack.
static inline struct frame_slots follow_rbp(const char *frame, struct frame_slots from,
                                            struct frame_rule rule)
{
    uintptr_t rbp = word_at(frame, from.rbp) - (uintptr_t)frame;
    if (!is_further_up(rbp, from))
        return (struct frame_slots){0};
    if (rule.kind == RULE_FROM_RBP)
        return move_to(rbp + rule.offset, from, rule);
    uintptr_t address = word_at(frame, rbp - rule.offset) - WORD - (uintptr_t)frame;
    return is_further_up(address, from) ? (struct frame_slots){address, rbp}
                                        : (struct frame_slots){0};
}

static uint64_t frame_hash(uint32_t depth, uintptr_t address)
{
    return hash_word(hash_word(hash_word(0, address), depth), address);
}

HOT void change_address(struct unwind_cache *cache, uint32_t depth, uintptr_t address)
{
    struct cached_frame *cached = &cache->frames[depth];
    const uint64_t hash = frame_hash(depth, address);
    if (depth < cache->summed)
        cache->sum += hash - cached->hash;
    cached->hash = hash;
    cached->address = address;
    cached->rule = frame_rule_at(address, cache->epoch);
}

static void update_sum(struct unwind_cache *cache)
{
    for (; cache->summed < cache->count; cache->summed++)
        cache->sum += cache->frames[cache->summed].hash;
    for (; cache->summed > cache->count; cache->summed--)
        cache->sum -= cache->frames[cache->summed - 1].hash;
}

static void add_probe(struct unwind_cache *cache, const char *frame, uint32_t slot, uint32_t depth,
                      bool is_return_address)
{
    cache->probes[cache->probe_count++] =
        (struct probe){word_at(frame, slot), slot, (uint16_t)depth, is_return_address};
}

// No hook returns to address 0.
static void end_probes(struct unwind_cache *cache)
{
    cache->probes[cache->probe_count] = (struct probe){.value = 0, .slot = first_slots.address};
}

// Unwinds from a frame whose slots are valid. Returns the number of frames, or 0 on failure.
static uint32_t unwind_from(uint32_t depth, struct unwind_cache *cache, struct frames *frames,
                            const char *frame)
{
    struct cached_frame *cached = &cache->frames[depth];
    struct frame_slots slots = cached->slots;
    for (; depth < MAX_FRAMES; depth++) {
        // Stacks mostly differ in a few frames, so the rule at this depth is often right already.
        uintptr_t address = word_at(frame, slots.address);
        if (__builtin_expect(address != cached->address, 0))
            change_address(cache, depth, address);
        frames->words[depth] = address;
        add_probe(cache, frame, slots.address, depth, true);

        struct frame_rule rule = cached->rule;
        if (__builtin_expect(rule.kind == RULE_FROM_RSP, 1)) {
            slots = move_to(slots.address + WORD + rule.offset, slots, rule);
        } else if (rule.kind == RULE_FROM_RBP || rule.kind == RULE_REALIGNED) {
            add_probe(cache, frame, slots.rbp, depth, false);
            slots = follow_rbp(frame, slots, rule);
            if (!slots.address)
                return 0;
            if (rule.kind == RULE_REALIGNED)
                add_probe(cache, frame, slots.rbp - rule.offset, depth, false);
        } else {
            return rule.kind == RULE_OUTERMOST ? depth + 1 : 0;
        }
        (++cached)->slots = slots;
    }
    frames->truncated = true;
    return depth;
}

static void reset_cache(struct unwind_cache *cache, uint32_t epoch)
{
    // A rule from an earlier epoch may be another library's.
    for (uint32_t depth = 0; depth < MAX_FRAMES && cache->frames[depth].slots.address; depth++)
        cache->frames[depth] = (struct cached_frame){0};
    cache->frames[0].slots = first_slots;
    cache->epoch = epoch;
    cache->count = cache->summed = cache->probe_count = 0;
    cache->sum = 0;
    end_probes(cache);
}

// Mostly a function was called from another line of the same caller, and so the frames above it are
// where they were. False where they are not.
static bool patch_frame(struct unwind_cache *cache, struct frames *frames, struct probe *probe,
                        const char *frame)
{
    const struct frame_rule *rule = &cache->frames[probe->depth].rule, before = *rule;
    if (!probe->is_return_address || before.kind == RULE_OUTERMOST)
        return false;
    frames->words[probe->depth] = probe->value = word_at(frame, probe->slot);
    change_address(cache, probe->depth, probe->value);
    return !memcmp(&before, rule, sizeof before);
}

__attribute__((noinline)) static enum unwound unwind_again(const struct probe *changed,
                                                           struct unwind_cache *cache,
                                                           struct frames *frames, const void *frame)
{
    const uint32_t depth = changed->depth;
    while (changed > cache->probes && changed[-1].depth == depth)
        changed--;
    cache->probe_count = changed - cache->probes;
    frames->truncated = false;
    cache->count = unwind_from(depth, cache, frames, frame);
    cache->probe_count = cache->count ? cache->probe_count : 0;
    end_probes(cache);
    if (!cache->count)
        return UNWOUND_FAILED;
    update_sum(cache);
    // Some threads and coroutines end their stack with a zero.
    frames->count = cache->count - !frames->words[cache->count - 1];
    return UNWOUND_CHANGED;
}

enum unwound unwind_cached(struct unwind_cache *cache, struct frames *frames, const void *frame,
                           uint32_t epoch)
{
    if (UNLIKELY(cache->epoch != epoch))
        reset_cache(cache, epoch);
    const struct probe *const end = &cache->probes[cache->probe_count];
    enum unwound unwound = UNWOUND_SAME;
    for (struct probe *probe = cache->probes;; probe++) {
        probe += first_change(probe, frame) - probe;
        if (probe == end && cache->probe_count)
            return unwound;
        if (!patch_frame(cache, frames, probe, frame))
            return unwind_again(probe, cache, frames, frame);
        unwound = UNWOUND_CHANGED;
    }
}

#else

enum unwound unwind_cached(struct unwind_cache *cache, struct frames *frames, const void *frame,
                           uint32_t epoch)
{
    (void)cache, (void)frames, (void)frame, (void)epoch;
    return UNWOUND_FAILED;
}

#endif
