// What a program, or clshim inside it, can tell the shim. cffi reads this file too.
#ifndef CLSHIM_CONTROL_H
#define CLSHIM_CONTROL_H

// Names this moment in the trace.
void clshim_mark(const char *text);

// Starts or resumes recording; `folder` counts only where the process has none yet. Gives the path
// of the process's file, or NULL where it cannot record.
const char *clshim_start(const char *folder);

void clshim_pause(void);

#endif
