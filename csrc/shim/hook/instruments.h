// What options such as --check add to a call. Without an option, none of it runs.
#ifndef CLSHIM_INSTRUMENTS_H
#define CLSHIM_INSTRUMENTS_H

#include "hook/operands.h"

enum instrument {
    INSTRUMENT_CHECK = 1,
    INSTRUMENT_HEAP = 2,
    INSTRUMENT_DEVICE_TIME = 4,
    INSTRUMENT_BREAK = 8,
    INSTRUMENT_LAYER = 16,
};

// Of enum instrument. Set before the first call is recorded, and then constant.
extern uint32_t instruments;

// A call on its way to the driver. Instruments go on after the recording has stopped, since the
// program still holds what they gave it. Then `call->thread` is NULL.
struct invocation {
    unsigned number;
    const struct function *function;
    const struct call *call; // with the program's own arguments
    uint32_t stack;
    unsigned next;                  // the instrument that has it next
    int error;                      // errno, as the program and the driver leave it
    word arguments[MOST_ARGUMENTS]; // what the driver gets: an instrument may change these
};

// An instrument acts before and after invocation_proceed, and gives the result for the program.
// That takes the call through the remaining instruments to the driver, and may be repeated.
typedef word instrument_function(struct invocation *invocation);
word invocation_proceed(struct invocation *invocation);

// The driver's error code, from what invocation_proceed gave.
int32_t invocation_status(const struct invocation *invocation, word result);

// Adds an operand to the call's record.
void invocation_record(struct invocation *invocation, uint8_t role, uint64_t value);

bool function_has_trait(unsigned number, unsigned traits);

// Reads CLSHIM_INSTRUMENTS. An allocator hook may need that before the shim's constructor has run.
void instruments_read_environment(void);

word instruments_call(unsigned number, const struct call *call, uint32_t stack);

// The first runs before the program's exit handlers, while the driver is still up; the second
// after.
void instruments_begin_exit(void);
void instruments_end_exit(void);

#endif
