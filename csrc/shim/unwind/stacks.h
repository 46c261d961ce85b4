// Turns the calling thread's stack into the id of a NOTE_STACK.
#ifndef CLSHIM_STACKS_H
#define CLSHIM_STACKS_H

#include <stdint.h>

struct thread;

// `frame` and `caller` are __builtin_frame_address(0) and __builtin_return_address(0) of the
// function that the program called, so the stack starts at `caller`. 0 means no stack.
// Keeps errno, and may be entered again from a signal handler.
uint32_t stack_identify(struct thread *thread, const void *frame, uintptr_t caller);

#endif
