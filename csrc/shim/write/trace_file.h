// This process's trace file: making it, growing it, and stopping when it can grow no more.
#ifndef CLSHIM_TRACE_FILE_H
#define CLSHIM_TRACE_FILE_H

#include "format.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum trace_state { TRACE_UNOPENED, TRACE_RECORDING, TRACE_PAUSED, TRACE_STOPPED };

// The file grows by this much at most, and at multiples of it: the size of a huge page.
enum { STEP_BYTES = 2 << 20 };

extern _Atomic enum trace_state trace_state;
extern struct file_header *trace_header; // and the slots after it

// The folder to record into, from the environment. NULL means that nothing is traced.
const char *trace_folder(void);
void trace_set_folder(const char *folder);
const char *trace_path(void);

void trace_open(void);

static inline bool trace_is_recording(void)
{
    if (__builtin_expect(trace_state == TRACE_UNOPENED, false))
        trace_open();
    return trace_state == TRACE_RECORDING;
}

// These three need the lock. The first gives the file's size, which stays short on a failure.
size_t trace_grow_to(size_t bytes);
char *trace_map(size_t offset, size_t bytes);
void *trace_take_slot(void);

void trace_stop(enum stop_reason reason, int error);
void trace_mark_ending(enum ending ending, int status);

// Marks the file of the program that this one replaced through exec, if there is one.
void trace_mark_predecessor(void);

// In a forked child: the file is the parent's.
void trace_abandon(void);

#endif
