// The shim's side of the allocator hooks, which --heap and --check share.
#ifndef CLSHIM_HEAP_LISTENER_H
#define CLSHIM_HEAP_LISTENER_H

#include "allocator/allocator.h"
#include "hook/instruments.h"

// What the calling thread is doing.
struct activity {
    uint32_t call_stack; // of the innermost OpenCL call in flight
    uint16_t function;   // its number, or 0
    bool is_first_build; // in which the driver also sets its compiler up
    bool is_drivers;     // the driver started this thread
    bool is_busy;        // inside a hook, or under a lock that one takes
};

extern __thread struct activity activity __attribute__((tls_model("initial-exec")));

// Whether the hooks see the program's heap. Known once listener_instrument has had a call.
extern bool listener_sees_heap;

// Starts to listen at the first call, and keeps `activity`.
instrument_function listener_instrument;

// Guards the samples, and what host_pointer/ keeps. Never hold it across the driver or the dynamic
// linker, nor while identifying a stack: all of those free memory under locks of their own.
void listener_lock(void);
void listener_unlock(void);

void listener_reset_after_fork(void);

#endif
