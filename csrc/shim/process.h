// Handles the process's start, forks and exit.
#ifndef CLSHIM_PROCESS_H
#define CLSHIM_PROCESS_H

// In a forked child: drops all state inherited from the parent.
void reset_after_fork(void);

#endif
