// Decides what to check around a launch, and enqueues that with it.
#ifndef CLSHIM_CHECK_LAUNCHES_H
#define CLSHIM_CHECK_LAUNCHES_H

#include "check/queues.h"

word launch_with_checks(struct invocation *invocation, const struct command *command);

// Counts a launch whose kernel, queue or arguments we do not know.
void launch_skip(void);

#endif
