// --break: stops the program, for a debugger, when it creates one object.
#ifndef CLSHIM_BREAKPOINT_H
#define CLSHIM_BREAKPOINT_H

#include "hook/instruments.h"

// Takes "TYPE:NUMBER", in which TYPE is of enum object_type.
void breakpoint_set(const char *object);

word breakpoint_instrument(struct invocation *invocation);

#endif
