// What a program, or clshim inside it, can tell the shim. cffi reads this file too.
#ifndef CLSHIM_CONTROL_H
#define CLSHIM_CONTROL_H

// Names this moment in the trace. Users' programs look this one up, through clshim.h.
void clshim_mark(const char *text);

// Starts or resumes recording. `folder` counts only where the process has no file yet, and NULL
// means the one that `clshim trace` chose. Gives the file's path, or NULL where there is none.
const char *clshim_start(const char *folder);

void clshim_pause(void);

// For a shim that was loaded late: patches the GOTs of loaded libraries to point at the hooks.
void clshim_rebind(void);

// The path of a library through which calls can reach OpenCL unseen, or NULL. It is empty for the
// program itself, and valid until the next call.
const char *clshim_find_bypass(void);

#endif
