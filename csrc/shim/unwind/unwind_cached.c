// An unwind depends only on the stack words that it reads, so if they are unchanged, so is the
// stack. They are checked in the order of the unwind, so each check reads only what a fresh unwind
// would: never a stale or unmapped slot.
#include "unwind/unwinders.h"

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

static bool has_resized(const struct cached_frame *cached, const char *frame)
{
    if (cached->rule.kind == RULE_FROM_RBP)
        return word_at(frame, cached->slots.rbp) + cached->rule.offset !=
               (uintptr_t)frame + cached[1].slots.address;
    if (cached->rule.kind != RULE_REALIGNED)
        return false;
    struct frame_slots now = follow_rbp(frame, cached->slots, cached->rule);
    return now.address != cached[1].slots.address || now.rbp != cached[1].slots.rbp;
}

static bool is_same(const struct cached_frame *cached, const char *frame)
{
    return word_at(frame, cached->slots.address) == cached->address;
}

// The depth of the first frame that has changed. Its slots are still valid.
static uint32_t first_change(const struct unwind_cache *cache, const char *frame)
{
    const struct cached_frame *cached = cache->frames;
    const struct cached_frame *end = cached + cache->count;
    if (cache->uses_rbp) {
        while (cached < end && is_same(cached, frame) && !has_resized(cached, frame))
            cached++;
    } else {
        while (cached + 3 < end && is_same(cached, frame) && is_same(cached + 1, frame) &&
               is_same(cached + 2, frame) && is_same(cached + 3, frame))
            cached += 4;
        while (cached < end && is_same(cached, frame))
            cached++;
    }
    return cached - cache->frames;
}

static uint64_t frame_hash(uint32_t depth, uintptr_t address)
{
    return hash_word(hash_word(hash_word(0, address), depth), address);
}

static void change_address(struct unwind_cache *cache, uint32_t depth, uintptr_t address)
{
    struct cached_frame *cached = &cache->frames[depth];
    if (depth < cache->summed)
        cache->sum += frame_hash(depth, address) - frame_hash(depth, cached->address);
    cached->address = address;
    cached->rule = frame_rule_at(address, cache->epoch);
}

static void update_sum(struct unwind_cache *cache)
{
    for (; cache->summed < cache->count; cache->summed++)
        cache->sum += frame_hash(cache->summed, cache->frames[cache->summed].address);
    for (; cache->summed > cache->count; cache->summed--)
        cache->sum -= frame_hash(cache->summed - 1, cache->frames[cache->summed - 1].address);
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

        struct frame_rule rule = cached->rule;
        if (__builtin_expect(rule.kind == RULE_FROM_RSP, 1)) {
            slots = move_to(slots.address + WORD + rule.offset, slots, rule);
        } else if (rule.kind == RULE_FROM_RBP || rule.kind == RULE_REALIGNED) {
            cache->uses_rbp = true;
            slots = follow_rbp(frame, slots, rule);
            if (!slots.address)
                return 0;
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
    cache->count = cache->summed = 0;
    cache->sum = 0;
    cache->uses_rbp = false;
}

// Not inlined, so that an unchanged stack does not pay for saving its registers.
__attribute__((noinline)) static enum unwound
unwind_changed(uint32_t depth, struct unwind_cache *cache, struct frames *frames, const void *frame)
{
    frames->truncated = false;
    cache->count = unwind_from(depth, cache, frames, frame);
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
    if (__builtin_expect(cache->epoch != epoch, false))
        reset_cache(cache, epoch);
    uint32_t depth = first_change(cache, frame);
    return depth && depth == cache->count ? UNWOUND_SAME
                                          : unwind_changed(depth, cache, frames, frame);
}

#else

enum unwound unwind_cached(struct unwind_cache *cache, struct frames *frames, const void *frame,
                           uint32_t epoch)
{
    (void)cache, (void)frames, (void)frame, (void)epoch;
    return UNWOUND_FAILED;
}

#endif
