#include "stacks.h"

#include "hash.h"
#include "modules.h"
#include "notes.h"

#include <sys/mman.h>
#include <unwind.h>

enum { MAX_FRAMES = 128 };

struct stack_cache {
    uintptr_t caller;
    uint32_t count, truncated;
    uint64_t frames[MAX_FRAMES];
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct stack_cache *stack = argument;
    uintptr_t address = _Unwind_GetIP(context);
    if (!address || (!stack->count && address != stack->caller))
        return _URC_NO_REASON;
    if (stack->count == MAX_FRAMES) {
        stack->truncated = true;
        return _URC_END_OF_STACK;
    }
    stack->frames[stack->count++] = address;
    return _URC_NO_REASON;
}

uint32_t stack_identify(struct thread *thread, struct stack_cache **cache, const void *frame,
                        uintptr_t caller)
{
    (void)frame;
    if (!*cache) {
        void *memory =
            mmap(NULL, sizeof **cache, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return 0;
        *cache = memory;
    }
    struct stack_cache *stack = *cache;
    stack->caller = caller;
    stack->count = stack->truncated = 0;
    _Unwind_Backtrace(add_frame, stack);

    uint64_t hash = hash_word(NOTE_STACK, stack->truncated);
    for (uint32_t i = 0; i < stack->count; i++) {
        struct module *module = module_at(stack->frames[i] - 1);
        hash = hash_word(hash, stack->frames[i] ^ (module ? module->identity : 0));
        if (module)
            module_note(thread, module);
    }
    uint32_t id = note_find(hash);
    return id ? id
              : note_define(thread, NOTE_STACK, hash, stack->truncated, stack->frames,
                            stack->count * sizeof *stack->frames);
}

void stack_cache_hand_over(struct stack_cache *cache)
{
    (void)cache;
}
