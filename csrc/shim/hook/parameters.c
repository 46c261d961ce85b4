#include "hook/parameters.h"

#include "hash.h"
#include "write/notes.h"

enum {
    CL_KERNEL_ARG_ADDRESS_QUALIFIER = 0x1196,
    CL_KERNEL_ARG_ACCESS_QUALIFIER = 0x1197,
    CL_KERNEL_ARG_TYPE_NAME = 0x1198,
    CL_KERNEL_ARG_TYPE_QUALIFIER = 0x1199,
    CL_KERNEL_ARG_NAME = 0x119a,
    CL_KERNEL_ARG_ADDRESS_GLOBAL = 0x119b,
    CL_KERNEL_ARG_ADDRESS_CONSTANT = 0x119d,
    CL_KERNEL_ARG_ACCESS_READ_ONLY = 0x11a0,
    CL_KERNEL_ARG_ACCESS_WRITE_ONLY = 0x11a1,
    CL_KERNEL_ARG_ACCESS_READ_WRITE = 0x11a2,
    CL_KERNEL_ARG_TYPE_CONST = 1,
};
enum { MOST_NOTED = 192, LONGEST_TEXT = 2048 };

struct parameter {
    parameter_query *ask;
    const void *asker;
    word kernel;
    uint32_t index;
};

static uint64_t query_number(struct parameter of, uint32_t query)
{
    uint64_t value = 0;
    return of.ask(of.asker, of.kernel, of.index, query, sizeof value, &value) ? 0 : value;
}

// A type that is cut would lose its `*`, so a text that does not fit keeps its last character.
static void query_text(struct parameter of, uint32_t query, char *text, size_t room)
{
    char whole[LONGEST_TEXT] = "";
    if (of.ask(of.asker, of.kernel, of.index, query, sizeof whole - 1, whole))
        return;
    memcpy(text, whole, strnlen(whole, room - 1));
    if (strlen(whole) >= room)
        text[room - 2] = whole[strlen(whole) - 1];
}

void describe_parameter(parameter_query *ask, const void *asker, word kernel, uint32_t index,
                        struct parameter_facts *facts)
{
    const struct parameter parameter = {ask, asker, kernel, index};
    const uint64_t space = query_number(parameter, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    if (!space)
        return;
    const uint64_t access = query_number(parameter, CL_KERNEL_ARG_ACCESS_QUALIFIER);
    const uint64_t type = query_number(parameter, CL_KERNEL_ARG_TYPE_QUALIFIER);
    facts->address_space = (uint32_t)space;
    if (access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY)
        facts->use = PARAMETER_WRITE_ONLY;
    else if (access == CL_KERNEL_ARG_ACCESS_READ_ONLY || space == CL_KERNEL_ARG_ADDRESS_CONSTANT)
        facts->use = PARAMETER_READ_ONLY;
    else if (space == CL_KERNEL_ARG_ADDRESS_GLOBAL || access == CL_KERNEL_ARG_ACCESS_READ_WRITE)
        facts->use = type & CL_KERNEL_ARG_TYPE_CONST ? PARAMETER_READ_ONLY : PARAMETER_READ_WRITE;
    else
        facts->use = PARAMETER_VALUE;
    query_text(parameter, CL_KERNEL_ARG_NAME, facts->name, sizeof facts->name);
    query_text(parameter, CL_KERNEL_ARG_TYPE_NAME, facts->type, sizeof facts->type);
}

uint32_t note_parameters(struct thread *thread, const struct parameter_facts *facts, size_t count)
{
    const size_t bytes = (count < MOST_NOTED ? count : MOST_NOTED) * sizeof *facts;
    const uint64_t hash = hash_bytes(NOTE_PARAMETERS, facts, bytes);
    const uint32_t id = note_find(hash);
    return id ? id : note_define(thread, NOTE_PARAMETERS, hash, 0, facts, bytes);
}
