// Reads from a call's arguments the objects and values that its row in the table names.
#ifndef CLSHIM_OPERANDS_H
#define CLSHIM_OPERANDS_H

#include "hook/functions.h"

#include <stddef.h>
#include <stdlib.h>

struct thread;

struct call {
    void *real;
    word *arguments;
    struct thread *thread;
};

struct operand {
    uint64_t value;
    uint8_t role;
};

enum { FEW_OPERANDS = 12, CL_MEM_READ_WRITE = 1 };

// Copied on entry, since a call may overwrite its own wait list with its event.
struct operands {
    uint32_t count, room, first_roles;
    uint64_t first_values[CALL_OPERANDS];
    struct operand *more; // the caller's FEW_OPERANDS, until a long list needs the heap
};

// These work on a copy, so that the hook's own can stay in registers.
struct operands operands_with_more(struct operands operands, uint8_t role, uint64_t value);
struct operands operands_with_rule(struct operands operands, const struct call *call,
                                   struct operand_rule rule);

HOT void operands_add(struct operands *operands, uint8_t role, uint64_t value)
{
    if (!value)
        return;
    if (operands->count >= CALL_OPERANDS) {
        *operands = operands_with_more(*operands, role, value);
        return;
    }
    if (operands->count == 0) // a computed index would force them into memory
        operands->first_values[0] = value;
    else if (operands->count == 1)
        operands->first_values[1] = value;
    else
        operands->first_values[2] = value;
    operands->first_roles |= (uint32_t)role << 8 * operands->count++;
}

HOT void operands_read(struct operands *operands, const struct call *call,
                       const struct operand_rule *rules)
{
#pragma GCC unroll 8
    for (unsigned i = 0; i < MAX_OPERAND_RULES; i++) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the generator ends each list
        const struct operand_rule rule = rules[i];
        if (rule.reading == READ_END)
            break;
        const word value = call->arguments[rule.argument];
        if (rule.reading == READ_WORD)
            operands_add(operands, rule.role, value);
        else if (rule.reading == READ_GRANTED_FLAGS) // the default would cost a second record
            operands_add(operands, rule.role, value == CL_MEM_READ_WRITE ? 0 : value);
        else if (value)
            *operands = operands_with_rule(*operands, call, rule);
    }
}

HOT void operands_free(struct operands *operands)
{
    if (operands->room != FEW_OPERANDS)
        free(operands->more);
}

#endif
