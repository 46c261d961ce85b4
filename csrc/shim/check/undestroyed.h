// Finds memory objects that the program has released, and that the driver never destroys.
#ifndef CLSHIM_CHECK_UNDESTROYED_H
#define CLSHIM_CHECK_UNDESTROYED_H

#include "check/memory.h"

// Asks the driver to tell us when it destroys a new allocation.
void undestroyed_watch(struct memory *allocation);

// These two need the lock. The first is for one that nothing of the program's holds any more.
void undestroyed_add(struct memory *allocation);
void undestroyed_forget(void);

// On the thread that is about to run the exit handlers.
void undestroyed_begin_exit(void);

// Lists them in the trace: at the end, and now and then while they pile up, in case of a kill.
void undestroyed_write(bool is_final);

#endif
