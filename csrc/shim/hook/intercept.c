#include "hook/intercept.h"

#include "hook/driver_facts.h"
#include "hook/operands.h"
#include "hook/trampolines.h"
#include "resolve/preloads.h"
#include "unwind/stacks.h"
#include "write/clock.h"

#include <errno.h>

enum { CL_PLATFORM_NOT_FOUND_KHR = -1001, SAME_STACK_BYTES = 16 << 10 };

// Defined here, so that the compiler can fold a frequent function's row into its hook.
const struct function functions[FUNCTION_COUNT] = {
#include "descriptions.inc"
};

unsigned function_number(const char *name)
{
    for (unsigned number = 1; number < FUNCTION_COUNT; number++)
        if (functions[number].name && !strcmp(functions[number].name, name))
            return number;
    return 0;
}

// Records are built as whole words: loading a word just stored as bytes stalls the processor.
HOT uint64_t first_word(unsigned kind, uint16_t duration, const struct thread *thread)
{
    return kind | (uint64_t)duration << 32 | (uint64_t)thread->number << 48;
}

HOT uint16_t short_duration(uint64_t start, uint64_t end)
{
    const float ticks = (float)(int64_t)(end > start ? end - start : 0);
    uint32_t bits;
    memcpy(&bits, &ticks, sizeof bits);
    return (uint16_t)(bits >> 15);
}

HOT void put_operands(uint64_t words[RECORD_WORDS], const struct operands *operands)
{
    words[1] = (words[1] & ~(uint64_t)0xffffff) | operands->first_roles;
    words[3] = operands->first_values[0];
    words[4] = operands->first_values[1];
    words[5] = operands->first_values[2];
}

static void store_more_operands(uint64_t *place, const struct operand *more, size_t count)
{
    struct operands_record record = {.kind = RECORD_OPERANDS};
    for (size_t i = 0; i < MORE_OPERANDS && i < count; i++) {
        record.roles[i] = more[i].role;
        record.values[i] = more[i].value;
    }
    uint64_t words[RECORD_WORDS];
    memcpy(words, &record, sizeof words);
    record_store(place, words);
}

HOT void show_in_flight(uint64_t *slot, const uint64_t *words, const struct operands *operands)
{
    if (operands->count > CALL_OPERANDS)
        store_more_operands(slot + RECORD_WORDS, operands->more, operands->count - CALL_OPERANDS);
    else
        slot[RECORD_WORDS] = RECORD_UNWRITTEN;
    record_store(slot, words);
}

HOT void append_call(struct thread *thread, const uint64_t *words, const struct operands *operands)
{
    const size_t more = (operands->count + MORE_OPERANDS - 1 - CALL_OPERANDS) / MORE_OPERANDS;
    const uint64_t first = writer_reserve(more + 1);
    for (size_t i = 0, done = 0; i < more; i++, done += MORE_OPERANDS)
        store_more_operands(writer_locate(&thread->writer, first + i), operands->more + done,
                            operands->count - CALL_OPERANDS - done);
    record_store(writer_locate(&thread->writer, first + more), words);
}

HOT int32_t status_of(const struct function *function, const word *arguments, word result)
{
    if (function->result == RESULT_STATUS)
        return (int32_t)result;
    if (function->status && *(const int32_t *)arguments[function->status])
        return *(const int32_t *)arguments[function->status];
    return function->result == RESULT_VALUE && !result ? STATUS_RETURNED_NULL : 0;
}

HOT void read_outcome(const struct function *function, const struct call *call,
                      struct operands *operands, word result, int32_t status)
{
    if (function->result == RESULT_VALUE) // a failed link still gives a program
        operands_add(operands, function->result_role, result);
    if (status) {
        operands_add(operands, ROLE_STATUS, (uint64_t)(int64_t)status);
        operands_read(operands, call, function->failed);
    } else {
        operands_read(operands, call, function->succeeded);
        if (function->result_role == (ACTION_CREATE | TYPE_CONTEXT))
            operands_add(operands, ROLE_DEVICES, describe_devices(call, result));
    }
}

HOT word record_call(unsigned number, const struct call *call, uint32_t stack, uint8_t flags,
                     int error)
{
    const struct function *function = &functions[number];
    struct thread *thread = call->thread;
    word *arguments = call->arguments;
    struct operand few[FEW_OPERANDS];
    struct operands operands = {.more = few, .room = FEW_OPERANDS};
    operands_read(&operands, call, function->entered);

    word own_status = 0, own_written = 0;
    if (function->status && !arguments[function->status])
        arguments[function->status] = (word)&own_status;
    if (function->written && !arguments[function->written] && arguments[function->written - 1])
        arguments[function->written] = (word)&own_written;

    thread_mark_writing(thread, true);
    // A release is ordered on entry: another thread may be given the same handle before it returns.
    uint64_t *early = function->releases ? writer_locate(&thread->writer, writer_reserve(1)) : NULL;
    uint64_t words[RECORD_WORDS] = {
        first_word(number, DURATION_UNFINISHED, thread),
        (uint64_t)flags << 24 | (uint64_t)stack << 32,
        clock_ticks(),
    };
    put_operands(words, &operands);
    record_store(early, words);
    show_in_flight(thread->slot, words, &operands);
    thread_mark_writing(thread, false);

    errno = error;
    const word result = function_call(function, call->real, arguments);
    const uint64_t end = clock_ticks();
    error = errno;

    if (thread_is_current(thread)) { // or else this is a child, forked during the call
        const int32_t status = status_of(function, arguments, result);
        const bool is_placed = early && !status;
        const uint16_t duration = short_duration(words[2], end);
        words[0] = first_word(early && status ? RECORD_CANCELLED : number, duration, thread);
        if (early)
            record_commit(early, words);
        if (!is_placed) {
            read_outcome(function, call, &operands, result, status);
            words[0] = first_word(number, duration, thread);
            put_operands(words, &operands);
            append_call(thread, words, &operands);
        }
        __atomic_store_n(thread->slot, RECORD_UNWRITTEN, __ATOMIC_RELEASE);
        if (end > atomic_load_explicit(&clock_calibration_due, memory_order_relaxed))
            clock_calibrate(trace_header);
    }
    operands_free(&operands);
    errno = error;
    return result;
}

// Reached only through a weak reference, in a program that has no OpenCL.
static word fail_without_loader(const struct function *function, const word *arguments)
{
    if (function->status && arguments[function->status])
        *(int32_t *)arguments[function->status] = CL_PLATFORM_NOT_FOUND_KHR;
    return function->result == RESULT_STATUS ? (word)CL_PLATFORM_NOT_FOUND_KHR : 0;
}

static word trampoline_for_result(const struct function *function, const word *arguments,
                                  word result)
{
    const int error = errno;
    const char *name = (const char *)arguments[function->arity - 1];
    if (result && name && trace_folder())
        result = (word)trampoline_for(name, (void *)result);
    errno = error;
    return result;
}

HOT word forward(unsigned number, struct target target, word *arguments, const void *frame,
                 uintptr_t caller)
{
    const struct function *function = &functions[number];
    if (!target.real)
        return fail_without_loader(function, arguments);
    // A call at or just above the frame of one in flight: a callback left that one by longjmp or an
    // exception.
    if ((uintptr_t)frame - (uintptr_t)local.outer_frame < SAME_STACK_BYTES)
        thread_forget_calls();
    const void *const outer_frame = local.outer_frame;
    if (target.origin == ORIGIN_DRIVER || (target.origin == ORIGIN_FORWARDER && outer_frame))
        return function_call(function, target.real, arguments);

    local.outer_frame = outer_frame ? outer_frame : frame;
    struct thread *const outer = local.active;
    struct thread *const thread = trace_is_recording() ? thread_enter() : NULL;
    word result;
    if (thread) {
        const int error = errno;
        const struct call call = {target.real, arguments, thread};
        const uint32_t stack = stack_identify(thread, frame, caller);
        result = record_call(number, &call, stack, outer_frame ? CALL_NESTED : 0, error);
        thread_leave(outer);
    } else {
        result = function_call(function, target.real, arguments);
    }
    local.outer_frame = outer_frame;
    return function->result == RESULT_FUNCTION ? trampoline_for_result(function, arguments, result)
                                               : result;
}

typedef word forward_function(unsigned, struct target, word *, const void *, uintptr_t);

static word forward_generic(unsigned number, struct target target, word *arguments,
                            const void *frame, uintptr_t caller)
{
    return forward(number, target, arguments, frame, caller);
}

#define FREQUENT(known)                                                                            \
    static word forward_##known(unsigned number, struct target target, word *arguments,            \
                                const void *frame, uintptr_t caller)                               \
    {                                                                                              \
        (void)number;                                                                              \
        return forward(known, target, arguments, frame, caller);                                   \
    }
#include "frequent.inc"
#undef FREQUENT

#define FREQUENT(known) [known] = forward_##known,
static forward_function *const specialized[FUNCTION_COUNT] = {
#include "frequent.inc"
};

// A hook preloaded ahead of the shim sees a call first, so the call it forwards is not yet
// recorded, even in a callback. The exception is a call that reached it through a trampoline.
__attribute__((noinline)) static word forward_among_preloads(unsigned number, struct target target,
                                                             word *arguments, const void *frame,
                                                             uintptr_t caller)
{
    const bool was_in_hook = local.is_in_preloaded_hook;
    if (target.origin == ORIGIN_FORWARDER && !was_in_hook && is_preloaded_hook(module_at(caller)))
        target.origin = ORIGIN_PROGRAM;
    local.is_in_preloaded_hook = is_preloaded_hook(module_at((uintptr_t)target.real));
    const word result = forward_generic(number, target, arguments, frame, caller);
    local.is_in_preloaded_hook = was_in_hook;
    return result;
}

word intercept(unsigned number, struct target target, word *arguments, const void *frame,
               uintptr_t caller)
{
    if (__builtin_expect(preloads_define_opencl, false))
        return forward_among_preloads(number, target, arguments, frame, caller);
    forward_function *const chosen = specialized[number] ? specialized[number] : forward_generic;
    return chosen(number, target, arguments, frame, caller);
}
