// The calling thread's Python frames, where the process is a CPython whose layout we know.
#ifndef CLSHIM_PYTHON_FRAMES_H
#define CLSHIM_PYTHON_FRAMES_H

#include "unwind/stacks.h"

struct thread;

// NULL unless the process was linked with an interpreter.
const char *Py_GetVersion(void) __attribute__((weak));

static inline bool python_is_present(void)
{
    return Py_GetVersion;
}

// Whether this is the interpreter's loop, where the stack continues with Python frames.
bool python_is_loop(uintptr_t function);

// Adds the frames to a hash, by the contents of code objects, since their addresses are reused.
uint64_t python_hash_frames(uint64_t hash);

// Quicker, and as good at telling stacks apart, but it differs for a copy of the same code.
uint64_t python_key_of_frames(uint64_t key);

// Appends the frames and writes the notes that they need, or notes that we cannot read them.
void python_append_frames(struct thread *thread, struct frames *frames);

#endif
