// Handles the process's start, forks and exit.
#ifndef CLSHIM_PROCESS_H
#define CLSHIM_PROCESS_H

#include <stdbool.h>

// In a forked child: drops all state inherited from the parent.
void reset_after_fork(void);

// Whether this copy of the shim is a layer in a dlmopen namespace, and so has a libc of its own.
bool process_is_in_other_namespace(void);

#endif
