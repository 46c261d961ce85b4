#include "hook/operands.h"

#include "hash.h"
#include "hook/driver_facts.h"
#include "hook/helper_threads.h"
#include "hook/images.h"
#include "hook/live_handles.h"
#include "write/notes.h"

enum {
    CL_MEM_USE_HOST_PTR = 1 << 3,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11d3,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1 << 0,
    CL_MEM_FLAGS = 0x1101,
    CL_MEM_DEVICE_HANDLE_LIST_KHR = 0x2051,
    CL_MEM_ALLOC_FLAGS_IMG = 0x40d7,
    CL_MEM_ALLOC_RELAX_REQUIREMENTS_IMG = 1 << 0,
    CL_MEM_FLAGS_INTEL = 0x10001,
    MOST_DIMENSIONS = 3
};

// The clGet*Info queries that return handles.
static const struct {
    uint32_t query;
    enum object_type type;
} HANDLE_QUERIES[] = {
    {0x1081, TYPE_DEVICE},  // CL_CONTEXT_DEVICES
    {0x1090, TYPE_CONTEXT}, // CL_QUEUE_CONTEXT
    {0x1091, TYPE_DEVICE},  // CL_QUEUE_DEVICE
    {0x1095, TYPE_QUEUE},   // CL_QUEUE_DEVICE_DEFAULT
    {0x1042, TYPE_DEVICE},  // CL_DEVICE_PARENT_DEVICE
    {0x1106, TYPE_CONTEXT}, // CL_MEM_CONTEXT
    {0x1107, TYPE_MEM},     // CL_MEM_ASSOCIATED_MEMOBJECT
    {0x1118, TYPE_MEM},     // CL_IMAGE_BUFFER
    {0x1151, TYPE_CONTEXT}, // CL_SAMPLER_CONTEXT
    {0x1161, TYPE_CONTEXT}, // CL_PROGRAM_CONTEXT
    {0x1163, TYPE_DEVICE},  // CL_PROGRAM_DEVICES
    {0x1193, TYPE_CONTEXT}, // CL_KERNEL_CONTEXT
    {0x1194, TYPE_PROGRAM}, // CL_KERNEL_PROGRAM
    {0x11d0, TYPE_QUEUE},   // CL_EVENT_COMMAND_QUEUE
    {0x11d4, TYPE_CONTEXT}, // CL_EVENT_CONTEXT
    {0x1294, TYPE_QUEUE},   // CL_COMMAND_BUFFER_QUEUES_KHR
    {0x1299, TYPE_CONTEXT}, // CL_COMMAND_BUFFER_CONTEXT_KHR
    {0x2039, TYPE_CONTEXT}, // CL_SEMAPHORE_CONTEXT_KHR
    {0x4092, TYPE_CONTEXT}, // CL_ACCELERATOR_CONTEXT_INTEL
};

static void add_list(const struct call *call, uint8_t role, word list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        operands_add(call, role, word_at(list, i));
}

static void add_new_list(const struct call *call, struct operand_rule rule)
{
    const word *argument = &call->arguments[rule.argument];
    const uint32_t room = (uint32_t)call->arguments[rule.related];
    const uint32_t written = *(const uint32_t *)argument[1];
    for (uint32_t i = 0; i < written && i < room; i++) {
        const word handle = word_at(*argument, i);
        operands_add(call, rule.role, handle);
        if (rule.role == (ACTION_CREATE | TYPE_KERNEL)) {
            operands_add(call, ROLE_NAME, describe_kernel(call, handle));
            live_handle_add(handle, TYPE_KERNEL, false);
        }
    }
}

static void add_answer(const struct call *call, const word *answer)
{
    const uint32_t query = (uint32_t)answer[-2];
    const size_t room = answer[-1], written = word_at(answer[1], 0);
    const size_t bytes = written < room ? written : room;
    if (query == CL_EVENT_COMMAND_EXECUTION_STATUS && bytes == sizeof(int32_t)) {
        const int64_t status = *(const int32_t *)*answer;
        operands_add(call, ROLE_ENDED, status <= 0 ? (uint64_t)(1 - status) : 0);
    }
    for (size_t i = 0; i < sizeof HANDLE_QUERIES / sizeof *HANDLE_QUERIES; i++)
        if (HANDLE_QUERIES[i].query == query)
            add_list(call, ACTION_BORROW | HANDLE_QUERIES[i].type, *answer, bytes / sizeof(word));
}

static uint64_t product(word factors, uint32_t count)
{
    uint64_t result = count <= MOST_DIMENSIONS;
    for (uint32_t i = 0; result && i < count; i++)
        result = saturating_product(result, word_at(factors, i));
    return result;
}

static uint64_t hash_sources(word sources, word lengths, uint32_t count)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < count; i++) {
        const char *source = (const char *)word_at(sources, i);
        const size_t length = lengths ? word_at(lengths, i) : 0;
        if (source)
            hash = hash_bytes(hash, source, length ? length : strlen(source));
    }
    return hash;
}

// Only a list that the driver has accepted is safe to walk.
static bool lifts_size_limit(word properties)
{
    for (size_t at = 0; word_at(properties, at); at += 2) {
        const uint64_t name = word_at(properties, at), value = word_at(properties, at + 1);
        if ((name == CL_MEM_FLAGS || name == CL_MEM_FLAGS_INTEL) && value & UNRESTRICTED_SIZE_FLAG)
            return true;
        if (name == CL_MEM_ALLOC_FLAGS_IMG && value & CL_MEM_ALLOC_RELAX_REQUIREMENTS_IMG)
            return true;
        while (name == CL_MEM_DEVICE_HANDLE_LIST_KHR && word_at(properties, at + 1))
            at++; // its value is a list, which ends with 0
    }
    return false;
}

static uint64_t queue_flags(word properties)
{
    for (size_t at = 0; properties && word_at(properties, at); at += 2)
        if (word_at(properties, at) == CL_QUEUE_PROPERTIES)
            return word_at(properties, at + 1);
    return 0;
}

static enum queue_order order_of(uint64_t flags)
{
    return flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE ? QUEUE_OUT_OF_ORDER : QUEUE_IN_ORDER;
}

static uint64_t single_value(const struct call *call, struct operand_rule rule)
{
    const word *argument = &call->arguments[rule.argument];
    const word related = call->arguments[rule.related];
    switch (rule.reading) {
    case READ_WORK_SIZE:
        return product(*argument, (uint32_t)related);
    case READ_REGION:
        return product(*argument, MOST_DIMENSIONS);
    case READ_HOST_POINTER:
        return related & CL_MEM_USE_HOST_PTR ? *argument : 0;
    case READ_MEMORY_PROPERTIES:
        return lifts_size_limit(*argument);
    case READ_IMAGE_FORMAT:
        return pixel_bytes(*argument);
    case READ_EXTENT_2D:
    case READ_EXTENT_3D:
        return bytes_of_pixels(argument[-1],
                               product((word)argument, rule.reading == READ_EXTENT_2D ? 2 : 3));
    case READ_PACKETS:
        return (uint64_t)(uint32_t)argument[0] * (uint32_t)argument[1];
    case READ_NAME:
        return note_text(call->thread, (const char *)*argument);
    case READ_OPTIONS:
        return hash_sources((word)argument, 0, 1);
    case READ_SOURCES:
        return hash_sources(*argument, argument[1], (uint32_t)related);
    case READ_BYTES:
        return hash_bytes(0, (const void *)*argument, argument[1]);
    default:
        return 0;
    }
}

static void add_shape(const struct call *call, word format, struct image_shape shape)
{
    operands_add(call, ROLE_IMAGE_TYPE, shape.type);
    operands_add(call, ROLE_IMAGE_FORMAT, format ? word_at(format, 0) : 0);
    operands_add(call, ROLE_WIDTH, shape.extent[0]);
    operands_add(call, ROLE_HEIGHT, shape.extent[1]);
    operands_add(call, ROLE_DEPTH, shape.extent[2]);
}

void operands_add_by_rule(const struct call *call, struct operand_rule rule)
{
    const word *argument = &call->arguments[rule.argument];
    switch (rule.reading) {
    case READ_FREED_LIST:
    case READ_LIST:
        if (rule.reading == READ_LIST || !argument[1])
            add_list(call, rule.role, *argument, (uint32_t)call->arguments[rule.related]);
        break;
    case READ_NEW_LIST:
        add_new_list(call, rule);
        break;
    case READ_ANSWER:
        add_answer(call, argument);
        break;
    case READ_QUEUE_FLAGS:
    case READ_QUEUE_PROPERTIES:
        operands_add(
            call, rule.role,
            order_of(rule.reading == READ_QUEUE_FLAGS ? *argument : queue_flags(*argument)));
        helper_threads_note(call->thread); // no call can hang before there is a queue
        break;
    case READ_BUFFER_REGION:
        operands_add(call, ROLE_OFFSET, word_at(*argument, 0));
        operands_add(call, ROLE_SIZE, word_at(*argument, 1));
        break;
    case READ_IMAGE:
        operands_add(call, ROLE_SIZE, image_bytes(argument[-1], *argument));
        operands_add(call, ACTION_HOLD | TYPE_MEM, image_source(*argument));
        add_shape(call, argument[-1], image_shape(*argument));
        break;
    case READ_EXTENT_2D:
    case READ_EXTENT_3D:
        operands_add(call, rule.role, single_value(call, rule));
        add_shape(call, argument[-1],
                  image_shape_from_sizes(argument, rule.reading == READ_EXTENT_3D));
        break;
    default:
        operands_add(call, rule.role, single_value(call, rule));
    }
}
