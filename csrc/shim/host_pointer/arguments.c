#include "host_pointer/arguments.h"

#include "check/constants.h"
#include "check/kernels.h"
#include "check/svm.h"

enum { CL_MEM_TYPE = 0x1100, CL_MEM_OBJECT_IMAGE1D_ARRAY = 0x10f5, CL_IMAGE_ELEMENT_SIZE = 0x1111 };

bool is_svm(uintptr_t address)
{
    check_lock();
    const bool is_in_block = svm_block_at(address);
    check_unlock();
    return is_in_block;
}

word allocation_of(word handle)
{
    check_lock();
    const struct memory *memory = object_find(TYPE_MEM, handle);
    const word allocation = memory ? memory->allocation->object.handle : 0;
    check_unlock();
    return allocation;
}

static uint64_t memory_fact(word handle, unsigned function, uint32_t name)
{
    struct memory *memory = object_hold(TYPE_MEM, handle);
    const bool can_ask = memory && context_is_usable(memory->context);
    const uint64_t fact = can_ask ? driver_fact(memory->context, function, handle, name) : 0;
    object_drop(memory);
    return fact;
}

static struct region image_region(word image, word start, const size_t *pixels, size_t row_pitch,
                                  size_t slice_pitch)
{
    if (!pixels)
        return (struct region){0};
    const size_t row_bytes =
        pixels[0] * memory_fact(image, FN_clGetImageInfo, CL_IMAGE_ELEMENT_SIZE);
    if (slice_pitch &&
        memory_fact(image, FN_clGetMemObjectInfo, CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        row_pitch = slice_pitch;
    return region_of_rows(start, row_bytes, pixels[1], row_pitch, pixels[2], slice_pitch);
}

static struct region rectangle_region(const word *arguments)
{
    const size_t *origin = (const size_t *)arguments[4], *size = (const size_t *)arguments[5];
    if (!origin || !size || !arguments[10])
        return (struct region){0};
    const size_t row_pitch = arguments[8] ? arguments[8] : size[0];
    const size_t slice_pitch = arguments[9] ? arguments[9] : size[1] * row_pitch;
    const word start = arguments[10] + origin[2] * slice_pitch + origin[1] * row_pitch + origin[0];
    return region_of_rows(start, size[0], size[1], row_pitch, size[2], slice_pitch);
}

// The replay judges what happens to SVM blocks.
static struct region unless_svm(word start, size_t bytes)
{
    return region_of_bytes(is_svm(start) ? 0 : start, bytes);
}

static void read_regions(const struct invocation *invocation, struct host_command *command)
{
    const word *a = invocation->arguments;
    struct region *host = &command->source;
    switch (invocation->number) {
    case FN_clEnqueueReadBuffer:
        host = &command->destination;
        __attribute__((fallthrough));
    case FN_clEnqueueWriteBuffer:
        *host = region_of_bytes(a[5], a[4]);
        break;
    case FN_clEnqueueReadBufferRect:
        host = &command->destination;
        __attribute__((fallthrough));
    case FN_clEnqueueWriteBufferRect:
        *host = rectangle_region(a);
        break;
    case FN_clEnqueueReadImage:
        host = &command->destination;
        __attribute__((fallthrough));
    case FN_clEnqueueWriteImage:
        *host = image_region(a[1], a[7], (const size_t *)a[4], a[5], a[6]);
        break;
    case FN_clEnqueueSVMMemcpy:
    case FN_clEnqueueSVMMemcpyARM:
    case FN_clEnqueueMemcpyINTEL:
        command->destination = unless_svm(a[2], a[4]);
        command->source = unless_svm(a[3], a[4]);
        return;
    case FN_clEnqueueSVMMemFill:
        command->destination = unless_svm(a[1], a[4]);
        return;
    default:
        return;
    }
    command->memory = allocation_of(a[1]);
    command->is_shared = is_svm(host->start);
}

static void add_use(struct host_command *command, const struct memory *memory, bool reads_contents,
                    int mappings)
{
    if (!memory || memory->is_released || !(memory->allocation->flags & CL_MEM_USE_HOST_PTR))
        return;
    const word handle = memory->allocation->object.handle;
    struct backed_use *use = command->uses;
    while (use < command->uses + command->use_count && use->handle != handle)
        use++;
    if (use < command->uses + command->use_count)
        use->reads_contents |= reads_contents;
    else if (command->use_count < MOST_BACKED_USES)
        command->uses[command->use_count++] = (struct backed_use){handle, reads_contents, mappings};
    else
        command->has_more_uses = true;
}

// A copy or a read names its source first. A write, a fill or a mapping brings the host's and the
// device's copies into step, or replaces them.
static bool reads_first_memory(const struct invocation *invocation)
{
    const char *name = invocation->function->name;
    return strstr(name, "EnqueueRead") || strstr(name, "EnqueueCopy");
}

static void read_uses(const struct invocation *invocation, struct host_command *command)
{
    const unsigned number = invocation->number;
    const word *a = invocation->arguments;
    const struct kernel *kernel =
        function_has_trait(number, TRAIT_LAUNCHES) ? object_find(TYPE_KERNEL, a[1]) : NULL;
    for (uint32_t i = 0; kernel && i < kernel->argument_count; i++) {
        const struct argument *argument = &kernel->arguments[i];
        if (argument->memory)
            add_use(command, argument->memory, !(argument->memory->flags & CL_MEM_WRITE_ONLY), 0);
    }
    const int mappings =
        function_has_trait(number, TRAIT_MAPS) - function_has_trait(number, TRAIT_UNMAPS);
    for (const struct operand_rule *rule = invocation->function->entered; rule->reading; rule++) {
        if (rule->role != (ACTION_USE | TYPE_MEM))
            continue;
        const bool is_list = rule->reading == READ_LIST;
        const word *handles = is_list ? (const word *)a[rule->argument] : &a[rule->argument];
        for (uint32_t i = 0; handles && i < (is_list ? (uint32_t)a[rule->related] : 1); i++)
            add_use(command, object_find(TYPE_MEM, handles[i]),
                    rule->argument == 1 && reads_first_memory(invocation), mappings);
    }
}

static void read_ordering(const struct invocation *invocation, struct ordering *ordering)
{
    const unsigned number = invocation->number;
    const word *a = invocation->arguments;
    for (const struct operand_rule *rule = invocation->function->entered; rule->reading; rule++) {
        if (rule->role == (ACTION_USE | TYPE_EVENT) && rule->reading == READ_LIST) {
            ordering->wait_list = (const word *)a[rule->argument];
            ordering->wait_count = (uint32_t)a[rule->related];
        }
    }
    ordering->queue = a[0];
    const struct queue *queue = object_find(TYPE_QUEUE, a[0]);
    ordering->is_in_order = !queue || queue->is_in_order;
    ordering->is_barrier = number == FN_clEnqueueBarrier || number == FN_clEnqueueWaitForEvents ||
                           number == FN_clEnqueueBarrierWithWaitList;
    const bool is_marker = number == FN_clEnqueueMarker || number == FN_clEnqueueMarkerWithWaitList;
    ordering->follows_queue = (is_marker || ordering->is_barrier) && !ordering->wait_count;
    ordering->follows_unseen = number == FN_clEnqueueWaitSemaphoresKHR;
}

void read_command(const struct invocation *invocation, struct host_command *command)
{
    memset(command, 0, offsetof(struct host_command, uses));
    read_regions(invocation, command);
    check_lock();
    read_ordering(invocation, &command->ordering);
    read_uses(invocation, command);
    check_unlock();
}

struct region mapped_region(const struct invocation *invocation, word result)
{
    const word *a = invocation->arguments;
    if (invocation->number == FN_clEnqueueMapBuffer)
        return region_of_bytes(result, a[5]);
    if (invocation->number == FN_clEnqueueMapImage)
        return image_region(a[1], result, (const size_t *)a[5], *(const size_t *)a[6],
                            a[7] ? *(const size_t *)a[7] : 0);
    return (struct region){0};
}

struct region backing_region(const struct invocation *invocation, word handle)
{
    const word *a = invocation->arguments;
    for (const struct operand_rule *rule = invocation->function->entered; rule->reading; rule++)
        if (rule->role == ROLE_HOST_POINTER && a[rule->related] & CL_MEM_USE_HOST_PTR)
            return region_of_bytes(a[rule->argument],
                                   memory_fact(handle, FN_clGetMemObjectInfo, CL_MEM_SIZE));
    return (struct region){0};
}
