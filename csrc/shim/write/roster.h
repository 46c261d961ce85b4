// The run's account of its processes. Each one maps it at start-up, and so can say that it went
// unrecorded even after it has lost the right or the means to open a file.
#ifndef CLSHIM_ROSTER_H
#define CLSHIM_ROSTER_H

#include <stdbool.h>
#include <stddef.h>

// Maps the folder's roster, if it has one, and holds a lock on it until exit or exec.
void roster_join(const char *folder);
void roster_forked(void);
void roster_leave(void);

// At the first OpenCL call: the process has made its file, or `error` says why not.
void roster_sign(const char *folder, int error);

// For a process that has lost CLSHIM_TRACE: the folder whose roster an ancestor has mapped.
bool roster_find_folder(char *folder, size_t room);

#endif
