// Follows the process itself: its start, its forks and its exit.
#ifndef CLSHIM_PROCESS_H
#define CLSHIM_PROCESS_H

// In a forked child: lets go of all that is the parent's.
void start_child(void);

#endif
