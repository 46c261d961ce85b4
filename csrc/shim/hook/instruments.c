#include "hook/instruments.h"

#include "check/dispatch.h"
#include "check/ranges.h"
#include "device_time/device_time.h"
#include "heap/listener.h"
#include "heap/samples.h"
#include "hook/breakpoint.h"
#include "hook/layer.h"
#include "host_pointer/host_pointer.h"
#include "write/notes.h"
#include "write/threads.h"

#include <errno.h>
#include <stdlib.h>

uint32_t instruments;

static const char BREAK_AT[] = "break-at="; // followed by the object

static const struct {
    const char *name;
    enum instrument bit;
} NAMES[] = {
    {"check", INSTRUMENT_CHECK},
    {"heap", INSTRUMENT_HEAP},
    {"device-time", INSTRUMENT_DEVICE_TIME},
    {"break", INSTRUMENT_BREAK},
    {"layer", INSTRUMENT_LAYER},
};

// From the program to the driver. The earlier ones see the arguments as the program gave them.
static const struct {
    enum instrument bit;
    instrument_function *call;
    void (*begin_exit)(void), (*end_exit)(void);
} CHAIN[] = {
    {INSTRUMENT_BREAK, breakpoint_instrument, NULL, NULL},
    {INSTRUMENT_CHECK | INSTRUMENT_HEAP, listener_instrument, NULL, samples_write_at_exit},
    {INSTRUMENT_CHECK, host_pointer_instrument, NULL, host_pointer_end_exit},
    {INSTRUMENT_CHECK, ranges_instrument, NULL, NULL},
    {INSTRUMENT_CHECK, check_instrument, check_begin_exit, check_end_exit},
    {INSTRUMENT_DEVICE_TIME, device_time_instrument, read_times_at_exit, NULL},
    {INSTRUMENT_LAYER, layer_instrument, NULL, NULL}, // must be the last
};
enum { CHAIN_LENGTH = sizeof CHAIN / sizeof *CHAIN };

static const struct {
    unsigned traits;
    enum object_type result_type;
} TRAITS[FUNCTION_COUNT] = {
#include "traits.inc"
};

bool function_has_trait(unsigned number, unsigned traits)
{
    return TRAITS[number].traits & traits;
}

void instruments_read_environment(void)
{
    const char *list = trace_folder() ? getenv("CLSHIM_INSTRUMENTS") : NULL;
    while (list && *list) {
        const size_t length = strcspn(list, ",");
        for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
            if (strlen(NAMES[i].name) == length && !strncmp(NAMES[i].name, list, length))
                instruments |= NAMES[i].bit;
        if (!strncmp(list, BREAK_AT, strlen(BREAK_AT)))
            breakpoint_set(list + strlen(BREAK_AT));
        list += length + (list[length] == ',');
    }
}

// Each process's file says for itself what ran in it: a child may have lost the variable.
static void announce(struct thread *thread)
{
    static _Atomic uint32_t announced_generation;
    if (announced_generation == thread->generation)
        return;
    announced_generation = thread->generation;
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
        if (instruments & NAMES[i].bit)
            note_once(thread, NOTE_INSTRUMENT, NAMES[i].name);
}

word invocation_proceed(struct invocation *invocation)
{
    const unsigned current = invocation->next;
    unsigned next = current;
    while (next < CHAIN_LENGTH && !(instruments & CHAIN[next].bit))
        next++;
    word result;
    if (next < CHAIN_LENGTH) {
        invocation->next = next + 1;
        result = CHAIN[next].call(invocation);
        invocation->next = current;
    } else {
        errno = invocation->error;
        result = function_call(invocation->function, invocation->call->real, invocation->arguments);
        invocation->error = errno;
    }
    return result;
}

int32_t invocation_status(const struct invocation *invocation, word result)
{
    return function_status(invocation->function, invocation->arguments, result);
}

void invocation_record(struct invocation *invocation, uint8_t role, uint64_t value)
{
    if (invocation->call->thread && thread_is_current(invocation->call->thread))
        operands_add(invocation->call, role, value);
}

word instruments_call(unsigned number, const struct call *call, uint32_t stack)
{
    const struct function *function = &functions[number];
    struct invocation invocation = {number, function, call, stack, .error = errno};
    memcpy(invocation.arguments, call->arguments, function->arity * sizeof(word));
    word unasked_status = 0;
    if (function->status && !invocation.arguments[function->status])
        invocation.arguments[function->status] = (word)&unasked_status;
    if (call->thread)
        announce(call->thread);
    const word result = invocation_proceed(&invocation);
    errno = invocation.error;
    return result;
}

void instruments_begin_exit(void)
{
    for (size_t i = 0; i < CHAIN_LENGTH; i++)
        if (instruments & CHAIN[i].bit && CHAIN[i].begin_exit)
            CHAIN[i].begin_exit();
}

void instruments_end_exit(void)
{
    for (size_t i = 0; i < CHAIN_LENGTH; i++)
        if (instruments & CHAIN[i].bit && CHAIN[i].end_exit)
            CHAIN[i].end_exit();
}
