// Creates buffers with guard zones, and hides the zones from the program's queries.
#ifndef CLSHIM_CHECK_BUFFERS_H
#define CLSHIM_CHECK_BUFFERS_H

#include "hook/instruments.h"

instrument_function buffer_create, sub_buffer_create, memory_query, memory_release;

// Images, pipes and whatever else gives a cl_mem.
instrument_function other_memory_create;

#endif
