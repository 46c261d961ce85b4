// Turns the calling thread's stack into the id of a NOTE_STACK.
#ifndef CLSHIM_STACKS_H
#define CLSHIM_STACKS_H

#include <stdint.h>

struct thread;

// A thread's own memory for this, NULL at first. It passes to another thread when its owner ends.
struct stack_cache;

// `frame` and `caller` are __builtin_frame_address(0) and __builtin_return_address(0) of the
// function that the program called, so the stack starts at `caller`. 0 means no stack.
uint32_t stack_identify(struct thread *thread, struct stack_cache **cache, const void *frame,
                        uintptr_t caller);

// Tells a cache that it now serves another thread.
void stack_cache_hand_over(struct stack_cache *cache);

#endif
