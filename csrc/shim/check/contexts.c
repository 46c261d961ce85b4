#include "check/contexts.h"

#include "check/constants.h"
#include "check/memory.h"
#include "hook/layer.h"

enum { MAX_DEVICES = 64, LONGEST_PLATFORM_NAME = 256 };

static const uint16_t CALLED[] = {
    FN_clCreateSubBuffer,
    FN_clEnqueueReadBuffer,
    FN_clEnqueueSVMMemcpy,
    FN_clEnqueueWriteBuffer,
    FN_clFlush,
    FN_clGetCommandQueueInfo,
    FN_clGetContextInfo,
    FN_clGetDeviceInfo,
    FN_clGetEventInfo,
    FN_clGetKernelArgInfo,
    FN_clGetKernelInfo,
    FN_clGetMemObjectInfo,
    FN_clGetImageInfo,
    FN_clGetPlatformInfo,
    FN_clReleaseCommandQueue,
    FN_clReleaseContext,
    FN_clReleaseEvent,
    FN_clReleaseMemObject,
    FN_clRetainCommandQueue,
    FN_clRetainContext,
    FN_clRetainMemObject,
    FN_clSVMFree,
    FN_clSetMemObjectDestructorCallback,
};

typedef void error_callback(const char *message, const void *details, size_t bytes, void *data);

// A driver may call one for as long as it lives, so these are kept, and shared between contexts.
static struct listener {
    error_callback *callback;
    void *data;
    struct listener *next;
} *listeners;

static __thread bool is_quiet __attribute__((tls_model("initial-exec")));

word driver_call(const struct context *context, unsigned number, const word *arguments)
{
    const struct function *function = &functions[number];
    if (!context->functions[number])
        return function->result == RESULT_STATUS ? (word)CL_INVALID_OPERATION : 0;
    const bool was_quiet = is_quiet;
    is_quiet = true;
    const word result = function_call(function, context->functions[number], arguments);
    is_quiet = was_quiet;
    return result;
}

word proceed_quietly(struct invocation *invocation)
{
    const bool was_quiet = is_quiet;
    is_quiet = true;
    const word result = invocation_proceed(invocation);
    is_quiet = was_quiet;
    return result;
}

bool context_is_usable(const struct context *context)
{
    return context->generation == *process_generation;
}

uint64_t driver_fact(const struct context *context, unsigned number, word handle, uint32_t name)
{
    uint64_t value = 0;
    const word arguments[MOST_ARGUMENTS] = {handle, name, sizeof value, (word)&value};
    return (int32_t)driver_call(context, number, arguments) ? 0 : value;
}

void *answer_of(const struct invocation *invocation, word result, size_t bytes)
{
    const word *room = &invocation->arguments[invocation->function->arity - 3];
    return !(int32_t)result && room[0] >= bytes ? (void *)room[1] : NULL;
}

static void relay_error(const char *message, const void *details, size_t bytes, void *data)
{
    const struct listener *listener = data;
    if (!is_quiet)
        listener->callback(message, details, bytes, listener->data);
}

static void filter_errors(word *callback, word *data)
{
    check_lock();
    struct listener *listener = listeners;
    while (listener && ((word)listener->callback != *callback || (word)listener->data != *data))
        listener = listener->next;
    if (!listener) {
        listener = malloc(sizeof *listener);
        if (listener) {
            *listener = (struct listener){(error_callback *)*callback, (void *)*data, listeners};
            listeners = listener;
        }
    }
    check_unlock();
    if (listener) {
        *callback = (word)relay_error;
        *data = (word)listener;
    }
}

static void learn_about_driver(struct context *context)
{
    word devices[MAX_DEVICES];
    size_t bytes = 0;
    if (DRIVER_STATUS(context, clGetContextInfo, context->object.handle, CL_CONTEXT_DEVICES,
                      sizeof devices, (word)devices, (word)&bytes) ||
        !bytes)
        return;
    char name[LONGEST_PLATFORM_NAME] = "";
    const word platform = driver_fact(context, FN_clGetDeviceInfo, devices[0], CL_DEVICE_PLATFORM);
    DRIVER(context, clGetPlatformInfo, platform, CL_PLATFORM_NAME, sizeof name - 1, (word)name);
    const bool is_pocl = strstr(name, "Portable Computing Language");
    const bool is_nvidia = strstr(name, "NVIDIA");
    context->argument_info = is_pocl     ? INFO_WITHOUT_OPTIONS
                             : is_nvidia ? INFO_NEVER
                                         : INFO_MAYBE_ALWAYS;
    context->adds_default_access = is_nvidia;
    bool can_pad = !strstr(name, "rusticl"); // its kernels refuse an image over a sub-buffer
    context->is_all_cpus = true;
    context->max_allocation = UINT64_MAX;
    for (size_t i = 0; i < bytes / sizeof *devices; i++) {
        const unsigned ask = FN_clGetDeviceInfo;
        const bool is_cpu =
            driver_fact(context, ask, devices[i], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
        const uint64_t limit = driver_fact(context, ask, devices[i], CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        const uint64_t bits = driver_fact(context, ask, devices[i], CL_DEVICE_MEM_BASE_ADDR_ALIGN);
        context->is_all_cpus &= is_cpu;
        context->max_allocation = smaller(context->max_allocation, limit);
        can_pad &= bits / 8 <= GUARD_BYTES;
        if (is_pocl)
            can_pad &= is_cpu && driver_fact(context, ask, devices[i], CL_DEVICE_SVM_CAPABILITIES);
    }
    if (can_pad)
        context->padding = is_pocl ? PADDING_HOST_MEMORY : PADDING_SUB_BUFFER;
}

word context_create(struct invocation *invocation)
{
    word *callback = &invocation->arguments[invocation->function->status - 2];
    if (*callback)
        filter_errors(callback, callback + 1);
    const word handle = invocation_proceed(invocation);
    struct context *context = handle ? calloc(1, sizeof *context) : NULL;
    if (!context)
        return handle;
    context->object = (struct object){.handle = handle, .type = TYPE_CONTEXT};
    context->generation = *process_generation;
    for (size_t i = 0; i < sizeof CALLED / sizeof *CALLED; i++)
        context->functions[CALLED[i]] =
            function_beside(functions[CALLED[i]].name, invocation->call->real);
    learn_about_driver(context);
    check_lock();
    object_add(&context->object);
    check_unlock();
    return handle;
}

word context_query(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    uint32_t *count = answer_of(invocation, result, sizeof *count);
    if (count && (uint32_t)invocation->arguments[1] == CL_CONTEXT_REFERENCE_COUNT) {
        check_lock();
        const struct context *context = object_find(TYPE_CONTEXT, invocation->arguments[0]);
        if (context && context->sub_buffer_counts_in_context && *count > context->padded_parents)
            *count -= context->padded_parents;
        check_unlock();
    }
    return result;
}
