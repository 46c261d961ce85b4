// The instrument behind --check: guard zones, access flags, and what the driver never destroys.
#ifndef CLSHIM_CHECK_DISPATCH_H
#define CLSHIM_CHECK_DISPATCH_H

#include "hook/instruments.h"

instrument_function check_instrument;
void check_begin_exit(void);
void check_end_exit(void);

#endif
