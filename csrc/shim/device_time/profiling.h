// Turns profiling on for the program's queues, and hides that from its queries.
#ifndef CLSHIM_DEVICE_TIME_PROFILING_H
#define CLSHIM_DEVICE_TIME_PROFILING_H

#include "device_time/queues.h"

// The functions of the loader that this call goes to. False where it lacks any.
bool event_functions_beside(const struct invocation *invocation, struct event_functions *found);

// 0 for a user event, and for a handle that is no event.
word queue_of_event(const struct invocation *invocation, word event);

instrument_function profiled_queue_create, profiled_queue_query, profiled_queue_set_property;
instrument_function profiled_event_query_time;

#endif
