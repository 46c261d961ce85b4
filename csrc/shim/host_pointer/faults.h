// Counts the faults of host pointers, and writes them to the trace. Needs the listener's lock.
#ifndef CLSHIM_HOST_POINTER_FAULTS_H
#define CLSHIM_HOST_POINTER_FAULTS_H

#include "heap_notes.h"

// Adds a command to the fault with the same kind and stacks. `id` and `commands` are filled in.
// The caller has entered a thread, to which the note goes.
void fault_add(struct host_pointer_note fault);

// A count that has risen only a little waits for this.
void faults_write_all(void);

void faults_forget(void);

#endif
