// A walk depends only on the words that it reads from the stack. So while those words are the same
// as last time, checked in the same order, the stack is the same, and each check reads just what a
// new walk would have read: never a stale place, nor one that is no longer mapped.
#include "unwind/unwinders.h"

#include "hash.h"

#if defined(__x86_64__) && defined(__LP64__) && !defined(CLSHIM_PORTABLE)

enum { WORD = sizeof(uintptr_t) };

// The hook's frame starts with its caller's rbp, and then the return address.
static const struct places first_places = {.rbp = 0, .address = WORD};

static uintptr_t word_at(const char *frame, uintptr_t place)
{
    return *(const uintptr_t *)(frame + place);
}

static struct places move_to(uint32_t address, struct places from, struct frame_rule rule)
{
    return (struct places){address, rule.rbp_below ? address - rule.rbp_below : from.rbp};
}

static bool is_further_up(uintptr_t place, struct places from)
{
    return place > from.address && place <= INT32_MAX;
}

// The caller's places, for a frame whose size varies. Zeros where they are on another stack.
static inline struct places follow_rbp(const char *frame, struct places from,
                                       struct frame_rule rule)
{
    uintptr_t rbp = word_at(frame, from.rbp) - (uintptr_t)frame;
    if (!is_further_up(rbp, from))
        return (struct places){0};
    if (rule.kind == RULE_FROM_RBP)
        return move_to(rbp + rule.offset, from, rule);
    uintptr_t address = word_at(frame, rbp - rule.offset) - WORD - (uintptr_t)frame;
    return is_further_up(address, from) ? (struct places){address, rbp} : (struct places){0};
}

static bool has_resized(const struct step *step, const char *frame)
{
    if (step->rule.kind == RULE_FROM_RBP)
        return word_at(frame, step->places.rbp) + step->rule.offset !=
               (uintptr_t)frame + step[1].places.address;
    if (step->rule.kind != RULE_REALIGNED)
        return false;
    struct places now = follow_rbp(frame, step->places, step->rule);
    return now.address != step[1].places.address || now.rbp != step[1].places.rbp;
}

static bool is_same(const struct step *step, const char *frame)
{
    return word_at(frame, step->places.address) == step->address;
}

// The first step that no longer holds. All before it do, and so its places are still right.
static uint32_t first_change(const struct trail *trail, const char *frame)
{
    const struct step *step = trail->steps;
    const struct step *end = step + trail->count;
    if (trail->uses_rbp) {
        while (step < end && is_same(step, frame) && !has_resized(step, frame))
            step++;
    } else {
        while (step + 3 < end && is_same(step, frame) && is_same(step + 1, frame) &&
               is_same(step + 2, frame) && is_same(step + 3, frame))
            step += 4;
        while (step < end && is_same(step, frame))
            step++;
    }
    return step - trail->steps;
}

static uint64_t term(uint32_t depth, uintptr_t address)
{
    return hash_word(hash_word(hash_word(0, address), depth), address);
}

static void change_address(struct trail *trail, uint32_t depth, uintptr_t address)
{
    struct step *step = &trail->steps[depth];
    if (depth < trail->summed)
        trail->sum += term(depth, address) - term(depth, step->address);
    step->address = address;
    step->rule = frame_rule_at(address, trail->epoch);
}

static void sum_up(struct trail *trail)
{
    for (; trail->summed < trail->count; trail->summed++)
        trail->sum += term(trail->summed, trail->steps[trail->summed].address);
    for (; trail->summed > trail->count; trail->summed--)
        trail->sum -= term(trail->summed - 1, trail->steps[trail->summed - 1].address);
}

// Walks on from a step whose places are right, and gives the number of steps, or 0 on failure.
static uint32_t walk_from(uint32_t depth, struct trail *trail, struct frames *frames,
                          const char *frame)
{
    struct step *step = &trail->steps[depth];
    struct places places = step->places;
    for (; depth < MAX_FRAMES; depth++) {
        // Stacks mostly differ in a few frames, so the rule at this depth is often right already.
        uintptr_t address = word_at(frame, places.address);
        if (__builtin_expect(address != step->address, 0))
            change_address(trail, depth, address);
        frames->words[depth] = address;

        struct frame_rule rule = step->rule;
        if (__builtin_expect(rule.kind == RULE_FROM_RSP, 1)) {
            places = move_to(places.address + WORD + rule.offset, places, rule);
        } else if (rule.kind == RULE_FROM_RBP || rule.kind == RULE_REALIGNED) {
            trail->uses_rbp = true;
            places = follow_rbp(frame, places, rule);
            if (!places.address)
                return 0;
        } else {
            return rule.kind == RULE_OUTERMOST ? depth + 1 : 0;
        }
        (++step)->places = places;
    }
    frames->truncated = true;
    return depth;
}

static void start_afresh(struct trail *trail, uint32_t epoch)
{
    // A rule from an earlier epoch may be another library's.
    for (uint32_t depth = 0; depth < MAX_FRAMES && trail->steps[depth].places.address; depth++)
        trail->steps[depth] = (struct step){0};
    trail->steps[0].places = first_places;
    trail->epoch = epoch;
    trail->count = trail->summed = 0;
    trail->sum = 0;
    trail->uses_rbp = false;
}

// Apart, so that a stack that is the same does not pay for its registers.
__attribute__((noinline)) static enum unwound rewalk(uint32_t depth, struct trail *trail,
                                                     struct frames *frames, const void *frame)
{
    frames->truncated = false;
    trail->count = walk_from(depth, trail, frames, frame);
    if (!trail->count)
        return UNWOUND_FAILED;
    sum_up(trail);
    // Some threads and coroutines end their stack with a zero.
    frames->count = trail->count - !frames->words[trail->count - 1];
    return UNWOUND_CHANGED;
}

enum unwound unwind_quickly(struct trail *trail, struct frames *frames, const void *frame,
                            uint32_t epoch)
{
    if (__builtin_expect(trail->epoch != epoch, false))
        start_afresh(trail, epoch);
    uint32_t depth = first_change(trail, frame);
    return depth && depth == trail->count ? UNWOUND_SAME : rewalk(depth, trail, frames, frame);
}

#else

enum unwound unwind_quickly(struct trail *trail, struct frames *frames, const void *frame,
                            uint32_t epoch)
{
    (void)trail, (void)frames, (void)frame, (void)epoch;
    return UNWOUND_FAILED;
}

#endif
