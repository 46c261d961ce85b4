// What the shim asks a driver about new objects. None of it changes anything.
#ifndef CLSHIM_DRIVER_FACTS_H
#define CLSHIM_DRIVER_FACTS_H

#include "hook/operands.h"

typedef int32_t query_function(word object, uint32_t query, size_t room, void *answer,
                               size_t *written);

// Finds a query function in the ICD loader that served the call.
query_function *find_query(const struct call *call, const char *name);

// The id of a NOTE_DEVICES for a new context's devices, or 0.
uint32_t describe_devices(const struct call *call, word context);

// The id of a NOTE_TEXT with a new kernel's name, or 0.
uint32_t describe_kernel(const struct call *call, word kernel);

#endif
