// Records which way the process is leaving, before any of the program's exit code runs.
#ifndef CLSHIM_EXIT_PATH_H
#define CLSHIM_EXIT_PATH_H

#include "format.h"

// Safe in a signal handler.
void exit_path_mark(enum exit_path path);

#endif
