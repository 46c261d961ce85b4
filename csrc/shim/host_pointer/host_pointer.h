// Under --check: finds host memory that is freed, goes out of scope or is changed while a
// non-blocking transfer or a CL_MEM_USE_HOST_PTR buffer needs it. It adds no command and no event.
#ifndef CLSHIM_HOST_POINTER_H
#define CLSHIM_HOST_POINTER_H

#include "allocator/allocator.h"
#include "hook/instruments.h"

instrument_function host_pointer_instrument;

// Before the block is freed.
void host_memory_freed(const struct block *block);

void host_pointer_end_exit(void);
void host_pointer_forget(void);

#endif
