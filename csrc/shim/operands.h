// Reads from a call's arguments the objects and values that its row in the table names.
#ifndef CLSHIM_OPERANDS_H
#define CLSHIM_OPERANDS_H

#include "functions.h"

#include <stddef.h>
#include <stdlib.h>

struct thread;

struct call {
    const struct function *function;
    void *real;
    word *arguments;
    struct thread *thread;
};

struct operand {
    uint64_t value;
    uint8_t role;
};

// Copied on entry, since a call may overwrite its own wait list with its event.
struct operands {
    size_t count, room;
    uint32_t first_roles;
    uint64_t first_values[CALL_OPERANDS];
    struct operand *more, few[12];
};

void operands_add_more(struct operands *operands, uint8_t role, uint64_t value);
void operands_read_step(struct operands *operands, const struct call *call, struct step step);

static inline void operands_start(struct operands *operands)
{
    operands->count = operands->first_roles = 0;
    operands->first_values[0] = operands->first_values[1] = operands->first_values[2] = 0;
    operands->more = operands->few;
    operands->room = sizeof operands->few / sizeof *operands->few;
}

static inline void operands_add(struct operands *operands, uint8_t role, uint64_t value)
{
    if (value && operands->count < CALL_OPERANDS) {
        operands->first_roles |= (uint32_t)role << 8 * operands->count;
        operands->first_values[operands->count++] = value;
    } else if (value) {
        operands_add_more(operands, role, value);
    }
}

static inline void operands_read(struct operands *operands, const struct call *call,
                                 const struct step *steps)
{
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the generator ends each list
    for (; steps->reading != READ_END; steps++) {
        const word value = call->arguments[steps->argument];
        if (steps->reading == READ_WORD)
            operands_add(operands, steps->role, value);
        else if (value)
            operands_read_step(operands, call, *steps);
    }
}

static inline void operands_end(struct operands *operands)
{
    if (operands->more != operands->few)
        free(operands->more);
}

#endif
