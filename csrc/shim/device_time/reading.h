// Reads the times of finished commands, and lets go of their events. It never waits for one.
#ifndef CLSHIM_DEVICE_TIME_READING_H
#define CLSHIM_DEVICE_TIME_READING_H

#include "device_time/queues.h"

enum {
    CL_EVENT_COMMAND_QUEUE = 0x11d0,
    CL_EVENT_REFERENCE_COUNT = 0x11d2,
    CL_PROFILING_COMMAND_QUEUED = 0x1280,
    CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283,
    COMMANDS_BETWEEN_READS = 256, // at least, on a queue that the program does not wait for
};

enum search {
    SEARCH_OLDEST, // stops soon after it meets an unfinished command
    SEARCH_ALL,
    SEARCH_AND_ABANDON, // all, and unfinished commands of released queues go unmeasured
};

// The times become operands of the call in hand.
void read_times_of_queue(struct invocation *invocation, word queue, enum search search);
void read_times_of_context(struct invocation *invocation, word context, enum search search);
void read_times_of_released_queues(struct invocation *invocation);

// No call is in hand, so they go into notes.
void read_times_at_exit(void);

#endif
