// What every hook is made of. A call that is not sampled or watched costs a test and a jump.
#ifndef CLSHIM_ALLOCATOR_HOOK_H
#define CLSHIM_ALLOCATOR_HOOK_H

#include "allocator.h"
#include "resolve/elf_symbols.h"

#define EXPORT __attribute__((visibility("default")))
// Entered by a tail call, so that its caller is the program's code.
#define SLOW_PATH __attribute__((noinline)) static
#define CALLERS_BLOCK(start, bytes, is_mapping)                                                    \
    (&(struct block){(uintptr_t)(start), bytes, is_mapping, __builtin_frame_address(0),            \
                     (uintptr_t)__builtin_return_address(0)})

// Every hooked function takes and gives only integers and pointers.
typedef void *allocating_function(size_t, size_t, size_t);
typedef void freeing_function(void *, size_t, size_t);

// It is 0 on a new thread. Other models of thread-local storage may call malloc.
extern __thread size_t bytes_to_sample __attribute__((tls_model("initial-exec")));

// Counts the bytes off, unless the next sample falls among them.
static inline bool is_unsampled(size_t bytes)
{
    if (__builtin_expect(bytes >= bytes_to_sample, false))
        return false;
    bytes_to_sample -= bytes;
    return true;
}

static inline bool is_watched(const void *start)
{
    const uint8_t mark =
        atomic_load_explicit(allocator_mark((uintptr_t)start), memory_order_relaxed);
    const uint8_t all =
        atomic_load_explicit(&clshim_allocator_hooks.watches_all, memory_order_relaxed);
    return __builtin_expect(mark | all, false);
}

// These tell the listener, and keep errno. A heap block's size need not be known to the second.
void note_allocated(const struct block *block);
void note_releasing(struct block *block);

// Whether the function is in the same library as the malloc that the hooks pass calls on to.
bool is_allocators(const char *name, const void *function);

#endif
