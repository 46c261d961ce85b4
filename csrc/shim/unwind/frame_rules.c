#include "unwind/frame_rules.h"

#include "hash.h"
#include "resolve/modules.h"
#include "unwind/eh_frame.h"
#include "unwind/python_frames.h"

#include <errno.h>

enum { CACHE_BITS = 14 };

// Threads share these without a lock. The seal covers the rule, so halves from two writers fail it.
static struct cached_rule {
    _Atomic uint64_t rule, seal;
} cache[1 << CACHE_BITS];

union packed_rule {
    struct frame_rule rule;
    uint64_t word;
};

// What libgcc_s exports for finding a function's entry in .eh_frame; no installed header has it.
struct entry_bases {
    void *text, *data, *function;
};
const void *find_entry(uintptr_t address, struct entry_bases *bases) __asm__("_Unwind_Find_FDE");

static struct frame_rule work_out(uintptr_t call)
{
    struct entry_bases bases;
    const void *entry = find_entry(call, &bases);
    // Asking for the module also makes sure that unloading it raises the epoch.
    bool is_generated = !module_at(call);
    if (!entry || python_is_loop((uintptr_t)bases.function))
        return (struct frame_rule){.kind = RULE_OUTERMOST};
    if (is_generated)
        return (struct frame_rule){.kind = RULE_UNUSUAL}; // it can be replaced without notice
    return eh_frame_rule(entry, call - (uintptr_t)bases.function);
}

static uint64_t seal_of(uintptr_t return_address, uint32_t epoch, union packed_rule found)
{
    return return_address ^ hash_word(hash_word(0, epoch), found.word);
}

__attribute__((noinline)) static struct frame_rule learn(struct cached_rule *cached,
                                                         uintptr_t return_address, uint32_t epoch)
{
    if (!return_address)
        return (struct frame_rule){.kind = RULE_OUTERMOST};
    int program_errno = errno;
    union packed_rule found = {.rule = work_out(return_address - 1)};
    errno = program_errno;
    uint64_t seal = seal_of(return_address, epoch, found);
    atomic_store_explicit(&cached->rule, found.word, memory_order_relaxed);
    atomic_store_explicit(&cached->seal, seal, memory_order_relaxed);
    return found.rule;
}

struct frame_rule frame_rule_at(uintptr_t return_address, uint32_t epoch)
{
    struct cached_rule *cached = &cache[hash_word(0, return_address) >> (64 - CACHE_BITS)];
    union packed_rule found = {.word = atomic_load_explicit(&cached->rule, memory_order_relaxed)};
    uint64_t seal = atomic_load_explicit(&cached->seal, memory_order_relaxed);
    return seal == seal_of(return_address, epoch, found) ? found.rule
                                                         : learn(cached, return_address, epoch);
}
