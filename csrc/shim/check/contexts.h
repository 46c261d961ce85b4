// Contexts under --check: what their driver can do, and our own calls to it.
#ifndef CLSHIM_CHECK_CONTEXTS_H
#define CLSHIM_CHECK_CONTEXTS_H

#include "check/objects.h"

// How a buffer gets its guard zones.
enum padding {
    PADDING_NONE,
    PADDING_SUB_BUFFER, // the program gets a sub-buffer of a larger buffer
    // It gets a CL_MEM_USE_HOST_PTR buffer inside a larger block. PoCL makes no image over a
    // sub-buffer, and its CPU devices use host memory in place.
    PADDING_HOST_MEMORY,
};

// When clGetKernelArgInfo answers, for a program that was built without -cl-kernel-arg-info.
enum argument_info { INFO_MAYBE_ALWAYS, INFO_WITHOUT_OPTIONS, INFO_NEVER };

struct context {
    struct object object;
    void *functions[FUNCTION_COUNT]; // those that we call, from the program's loader
    enum padding padding;
    enum argument_info argument_info;
    uint64_t max_allocation;
    uint32_t generation; // of the process that made it
    bool is_all_cpus;
    bool adds_default_access; // to the CL_MEM_FLAGS of a buffer that has only host access flags

    word first_device; // that has a queue
    bool uses_several_devices;
    uint32_t queues; // that the program holds
    uint32_t unset_user_events;
    bool has_cancelled;       // the program has set a user event to an error
    bool has_open_ended_work; // a command may wait for something that we cannot see
    bool has_unseen_commands; // command buffers

    // What a sub-buffer adds to the reference counts of its context and of its parent.
    bool has_measured_counts, sub_buffer_counts_in_context, sub_buffer_counts_in_parent;
    uint32_t padded_parents;
};

// Our own call. The program's error callback hears nothing of it.
#define DRIVER(context, name, ...)                                                                 \
    driver_call(context, FN_##name, (word[MOST_ARGUMENTS]){__VA_ARGS__})
#define DRIVER_STATUS(...) ((int32_t)DRIVER(__VA_ARGS__))
word driver_call(const struct context *context, unsigned number, const word *arguments);

// The same for the program's call, where it will be repeated unchanged should it fail.
word proceed_quietly(struct invocation *invocation);

// False in a forked child, where the driver may be in any state.
bool context_is_usable(const struct context *context);

// Whether a command can wait indefinitely for the program. Needs the lock.
static inline bool context_may_stall(const struct context *context)
{
    return context->unset_user_events || context->has_open_ended_work;
}

// A numeric fact from a clGet*Info that takes one handle, or 0.
uint64_t driver_fact(const struct context *context, unsigned number, word handle, uint32_t name);

// The value that a successful clGet*Info has written, if it has this size. Otherwise NULL.
void *answer_of(const struct invocation *invocation, word result, size_t bytes);

instrument_function context_create, context_query;

#endif
