#include "check/buffers.h"

#include "check/constants.h"

#include "check/svm.h"
#include "check/undestroyed.h"
#include "check/verdicts.h"
#include "hook/images.h"

// The arguments that every buffer's creation ends with.
struct request {
    word flags, size, host_pointer, status;
};

static bool has_at_most_one(uint64_t flags)
{
    return !(flags & (flags - 1));
}

// A request that the driver would refuse goes to it unchanged, and so does one with unknown flags.
static bool can_pad(const struct context *context, const struct request *request)
{
    const uint64_t flags = request->flags;
    const uint64_t known =
        DEVICE_ACCESS_FLAGS | HOST_ACCESS_FLAGS | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;
    return context_is_usable(context) && context->padding != PADDING_NONE && !(flags & ~known) &&
           has_at_most_one(flags & DEVICE_ACCESS_FLAGS) &&
           has_at_most_one(flags & HOST_ACCESS_FLAGS) &&
           !(flags & CL_MEM_COPY_HOST_PTR) == !request->host_pointer && request->size &&
           request->size <= context->max_allocation;
}

// Makes the padded block, with the program's data if there is any. Aligned allocations would
// fragment the program's heap.
static bool make_padded_block(struct memory *buffer, size_t padded_size, word data)
{
    buffer->heap_block = malloc(padded_size + GUARD_BYTES - 1);
    if (!buffer->heap_block)
        return false;
    buffer->padded_block = (char *)buffer->heap_block + -(word)buffer->heap_block % GUARD_BYTES;
    if (data)
        memcpy(buffer->padded_block + GUARD_BYTES, (const void *)data, range_bytes(buffer->range));
    return true;
}

static void free_padded_block(struct memory *buffer)
{
    free(buffer->heap_block);
    buffer->heap_block = buffer->padded_block = NULL;
}

static word pad_in_host_memory(struct invocation *invocation, struct request *request,
                               struct memory *buffer, size_t padded_size)
{
    if (!make_padded_block(buffer, padded_size, request->host_pointer))
        return 0;
    const uint64_t flags = request->flags ? request->flags : CL_MEM_READ_WRITE;
    request->flags = (flags & ~(uint64_t)HOST_MEMORY_FLAGS) | CL_MEM_USE_HOST_PTR;
    request->host_pointer = (word)(buffer->padded_block + GUARD_BYTES);
    const word handle = proceed_quietly(invocation);
    if (!handle)
        free_padded_block(buffer);
    return handle;
}

static word pad_with_parent(struct invocation *invocation, struct request *request,
                            struct memory *buffer, size_t padded_size)
{
    struct context *context = buffer->context;
    const uint64_t flags = request->flags;
    if (padded_size > context->max_allocation)
        return 0;
    if (request->host_pointer && !make_padded_block(buffer, padded_size, request->host_pointer))
        return 0;
    request->flags = flags & ~(uint64_t)HOST_ACCESS_FLAGS; // we have to read and write the zones
    request->size = padded_size;
    request->host_pointer = (word)buffer->padded_block;
    const word parent = proceed_quietly(invocation);
    free_padded_block(buffer);
    if (!parent)
        return 0;

    const word context_handle = context->object.handle;
    const uint64_t count_before =
        context->has_measured_counts
            ? 0
            : driver_fact(context, FN_clGetContextInfo, context_handle, CL_CONTEXT_REFERENCE_COUNT);
    const size_t region[] = {GUARD_BYTES, range_bytes(buffer->range)};
    const word handle =
        DRIVER(context, clCreateSubBuffer, parent, flags & ~(uint64_t)HOST_MEMORY_FLAGS,
               CL_BUFFER_CREATE_TYPE_REGION, (word)region);
    if (!handle) {
        DRIVER(context, clReleaseMemObject, parent);
        return 0;
    }
    if (count_before) {
        context->sub_buffer_counts_in_context =
            driver_fact(context, FN_clGetContextInfo, context_handle, CL_CONTEXT_REFERENCE_COUNT) >
            count_before;
        context->sub_buffer_counts_in_parent =
            driver_fact(context, FN_clGetMemObjectInfo, parent, CL_MEM_REFERENCE_COUNT) > 1;
        context->has_measured_counts = true;
    }
    __atomic_fetch_add(&context->padded_parents, 1, __ATOMIC_RELAXED);
    buffer->padded_parent = parent;
    return handle;
}

static void destroy_memory(struct object *object)
{
    struct memory *memory = (struct memory *)object;
    if (memory->padded_parent && context_is_usable(memory->context)) {
        DRIVER(memory->context, clReleaseMemObject, memory->padded_parent);
        __atomic_fetch_sub(&memory->context->padded_parents, 1, __ATOMIC_RELAXED);
    }
    memory_retire(memory);
}

// Takes over the record, which may be for a creation that failed.
static word adopt(struct memory *memory, word handle)
{
    if (!handle) {
        object_drop(memory->object.parent);
        free(memory);
        return 0;
    }
    memory->object.handle = handle;
    memory->object.destroy = destroy_memory;
    if (memory->allocation == memory && context_is_usable(memory->context))
        undestroyed_watch(memory);
    check_lock();
    object_add(&memory->object);
    verdict_count_overhead(padding_bytes(memory));
    check_unlock();
    return handle;
}

word buffer_create(struct invocation *invocation)
{
    struct request *request =
        (struct request *)&invocation->arguments[invocation->function->status - 3];
    const struct request asked = *request;
    const word *properties =
        invocation->number == FN_clCreateBuffer ? NULL : (const word *)invocation->arguments[1];
    struct context *context = object_hold(TYPE_CONTEXT, invocation->arguments[0]);
    struct memory *buffer =
        context ? memory_new(context, invocation, CHECKED_BUFFER, asked.flags, asked.size) : NULL;
    if (!buffer) {
        object_drop(context);
        return invocation_proceed(invocation);
    }
    word handle = 0;
    if (!(properties && *properties) && can_pad(context, request)) {
        const size_t padded_size = memory_add_guards(buffer, GUARD_BYTES);
        handle = context->padding == PADDING_HOST_MEMORY
                     ? pad_in_host_memory(invocation, request, buffer, padded_size)
                     : pad_with_parent(invocation, request, buffer, padded_size);
        *request = asked;
    }
    if (!handle) {
        buffer->bytes_before = buffer->bytes_after = 0;
        handle = invocation_proceed(invocation);
        check_lock();
        const struct memory *block =
            asked.flags & CL_MEM_USE_HOST_PTR ? svm_block_at(asked.host_pointer) : NULL;
        buffer->hidden_offset = block ? block->bytes_before : 0;
        check_unlock();
    }
    return adopt(buffer, handle);
}

// Sub-buffers do not nest, so the program's is made in the padded parent, beside its buffer.
static word create_in_padded_parent(struct invocation *invocation, const struct memory *buffer)
{
    word *arguments = invocation->arguments;
    const size_t *asked = (const size_t *)arguments[3], size = range_bytes(buffer->range);
    const uint64_t allowed = buffer->flags & HOST_ACCESS_FLAGS,
                   wanted = arguments[1] & HOST_ACCESS_FLAGS;
    const bool fits = asked[0] <= size && asked[1] <= size - asked[0];
    const bool may_access =
        !allowed || !wanted || wanted == allowed || wanted == CL_MEM_HOST_NO_ACCESS;
    const size_t shifted[] = {GUARD_BYTES + asked[0], asked[1]},
                 past_the_end[] = {GUARD_BYTES, asked[1] ? size + buffer->bytes_after + 1 : 0};
    // The padded parent has rights and room that the buffer lacks, so its driver would not refuse.
    if (!may_access) {
        if (arguments[4])
            *(int32_t *)arguments[4] = CL_INVALID_VALUE;
        return 0;
    }
    arguments[0] = buffer->padded_parent;
    arguments[1] |= wanted ? 0 : allowed;
    arguments[3] = (word)(fits ? shifted : past_the_end);
    word handle = invocation_proceed(invocation);
    if (handle && !fits) { // NVIDIA's driver grants any region
        DRIVER(buffer->context, clReleaseMemObject, handle);
        arguments[3] = (word)shifted;
        handle = invocation_proceed(invocation);
    }
    arguments[3] = (word)asked;
    if (handle)
        DRIVER(buffer->context, clRetainMemObject, buffer->object.handle);
    return handle;
}

word sub_buffer_create(struct invocation *invocation)
{
    const size_t *region = (const size_t *)invocation->arguments[3];
    struct memory *parent = object_hold(TYPE_MEM, invocation->arguments[0]);
    const bool has_region =
        region && (uint32_t)invocation->arguments[2] == CL_BUFFER_CREATE_TYPE_REGION;
    struct memory *view =
        parent && has_region
            ? memory_new_view(parent, invocation, CHECKED_SUB_BUFFER, invocation->arguments[1])
            : NULL;
    if (!view) {
        // The driver must refuse the request, and not the buffer for being a sub-buffer.
        static const size_t PAST_THE_END[] = {0, SIZE_MAX / 2};
        if (parent && parent->padded_parent && !has_region) {
            invocation->arguments[0] = parent->padded_parent;
            invocation->arguments[3] = region ? (word)PAST_THE_END : 0;
        }
        object_drop(parent);
        return invocation_proceed(invocation);
    }
    const word handle = parent->padded_parent ? create_in_padded_parent(invocation, parent)
                                              : invocation_proceed(invocation);
    if (handle) {
        view->range = (struct range){(int64_t)region[0], (int64_t)(region[0] + region[1])};
        __atomic_fetch_add(&parent->sub_buffers, 1, __ATOMIC_RELAXED);
    }
    return adopt(view, handle);
}

word other_memory_create(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    struct context *context = handle ? object_hold(TYPE_CONTEXT, invocation->arguments[0]) : NULL;
    if (!context)
        return handle;
    const bool is_image = strstr(invocation->function->name, "Image") ||
                          strstr(invocation->function->name, "Texture");
    const bool has_description = invocation->number == FN_clCreateImage ||
                                 invocation->number == FN_clCreateImageWithProperties;
    const word source =
        has_description ? image_source(invocation->arguments[invocation->function->status - 2]) : 0;
    const enum checked_object kind = is_image ? CHECKED_IMAGE : CHECKED_BUFFER;
    const uint64_t flags = driver_fact(context, FN_clGetMemObjectInfo, handle, CL_MEM_FLAGS);
    struct memory *parent = object_hold(TYPE_MEM, source);
    struct memory *memory =
        parent ? memory_new_view(parent, invocation, kind, flags & ~(uint64_t)HOST_MEMORY_FLAGS)
               : memory_new(context, invocation, kind, flags,
                            driver_fact(context, FN_clGetMemObjectInfo, handle, CL_MEM_SIZE));
    if (parent || !memory)
        object_drop(context);
    if (!memory)
        object_drop(parent);
    return memory ? adopt(memory, handle) : handle;
}

word memory_release(struct invocation *invocation)
{
    struct memory *memory = object_hold(TYPE_MEM, invocation->arguments[0]);
    if (!memory)
        return invocation_proceed(invocation);
    const bool is_last = __atomic_load_n(&memory->object.references, __ATOMIC_RELAXED) == 1;
    if (is_last)
        pending_read_deferred(NULL);
    check_lock();
    const bool ends_sub_buffer =
        memory->object.references == 1 && memory->kind == CHECKED_SUB_BUFFER;
    memory->object.references -= memory->object.references > 0;
    check_unlock();
    const word result = invocation_proceed(invocation);
    if (ends_sub_buffer) {
        struct memory *parent = (struct memory *)memory->object.parent;
        __atomic_fetch_sub(&parent->sub_buffers, 1, __ATOMIC_RELAXED);
        if (parent->padded_parent)
            DRIVER(parent->context, clReleaseMemObject, parent->object.handle);
    }
    object_drop(memory);
    if (is_last)
        pending_collect(COLLECT_READY);
    return result;
}

static void hide_host_memory(const struct memory *memory, uint32_t name, uint64_t *answer)
{
    if (name == CL_MEM_FLAGS && *answer & CL_MEM_USE_HOST_PTR)
        *answer = (*answer & ~(uint64_t)HOST_MEMORY_FLAGS) | (memory->flags & HOST_MEMORY_FLAGS);
    else if (name == CL_MEM_HOST_PTR)
        *answer = 0;
}

static void hide_padded_parent(const struct memory *memory, uint32_t name, uint64_t *answer)
{
    const struct memory *buffer = memory->allocation;
    const bool parent_had_no_flags =
        buffer->flags && !(buffer->flags & ~(uint64_t)HOST_ACCESS_FLAGS);
    if (name == CL_MEM_FLAGS && parent_had_no_flags && !memory->context->adds_default_access)
        *answer = memory->flags; // without the default that the driver gave to the parent
    else if (name == CL_MEM_FLAGS && memory == buffer)
        *answer |= memory->flags & HOST_ACCESS_FLAGS;
    else if (name == CL_MEM_OFFSET)
        *answer = (uint64_t)memory->range.start;
    else if (name == CL_MEM_ASSOCIATED_MEMOBJECT)
        *answer = memory == buffer ? 0 : buffer->object.handle;
}

word memory_query(struct invocation *invocation)
{
    struct memory *memory = object_hold(TYPE_MEM, invocation->arguments[0]);
    const uint32_t name = (uint32_t)invocation->arguments[1];
    if (memory && memory->padded_parent && (name == CL_MEM_FLAGS || name == CL_MEM_PROPERTIES))
        invocation->arguments[0] = memory->padded_parent;
    const word result = invocation_proceed(invocation);
    uint64_t *answer = memory ? answer_of(invocation, result, sizeof *answer) : NULL;
    if (answer && memory->allocation->padded_block)
        hide_host_memory(memory, name, answer);
    else if (answer && memory->allocation->padded_parent && memory->kind != CHECKED_IMAGE)
        hide_padded_parent(memory, name, answer);
    else if (answer && name == CL_MEM_OFFSET && *answer >= memory->hidden_offset)
        *answer -= memory->hidden_offset;
    uint32_t *number = memory ? answer_of(invocation, result, sizeof *number) : NULL;
    if (number && name == CL_MEM_USES_SVM_POINTER && memory->allocation->hidden_offset)
        *number = true; // PoCL 3 knows a block only by its start
    if (number && name == CL_MEM_REFERENCE_COUNT && memory->padded_parent &&
        !memory->context->sub_buffer_counts_in_parent)
        *number -= memory->sub_buffers;
    object_drop(memory);
    return result;
}
