// The only questions that the shim asks a driver. None of them changes anything.
#ifndef CLSHIM_DRIVER_FACTS_H
#define CLSHIM_DRIVER_FACTS_H

#include "hook/operands.h"

// The id of a NOTE_DEVICES for a new context's devices, or 0.
uint32_t describe_devices(const struct call *call, word context);

// The id of a NOTE_TEXT with a new kernel's name, or 0.
uint32_t describe_kernel(const struct call *call, word kernel);

#endif
