#include "check/ranges.h"

#include "check/kernels.h"
#include "check/queues.h"
#include "hash.h"

enum { MASK_BITS = 64, HOST_DATA_FLAGS = 1 << 3 | 1 << 5 }; // CL_MEM_{USE,COPY}_HOST_PTR

enum layout { LAYOUT_NONE, LAYOUT_BYTES, LAYOUT_RECTANGLE, LAYOUT_PIXELS };

// Indexes of arguments. The slice pitch follows the row pitch.
struct side {
    uint8_t layout, origin, row_pitch;
};

// A side for each memory object that the function names.
static const struct transfer {
    struct side sides[2];
    uint8_t region, map_flags;
} TRANSFERS[FUNCTION_COUNT] = {
    [FN_clEnqueueReadBuffer] = {.sides = {{LAYOUT_BYTES, 3, 0}}},
    [FN_clEnqueueWriteBuffer] = {.sides = {{LAYOUT_BYTES, 3, 0}}},
    [FN_clEnqueueFillBuffer] = {.sides = {{LAYOUT_BYTES, 4, 0}}},
    [FN_clEnqueueCopyBuffer] = {.sides = {{LAYOUT_BYTES, 3, 0}, {LAYOUT_BYTES, 4, 0}}},
    [FN_clEnqueueReadBufferRect] = {.sides = {{LAYOUT_RECTANGLE, 3, 6}}, .region = 5},
    [FN_clEnqueueWriteBufferRect] = {.sides = {{LAYOUT_RECTANGLE, 3, 6}}, .region = 5},
    [FN_clEnqueueCopyBufferRect] = {.sides = {{LAYOUT_RECTANGLE, 3, 6}, {LAYOUT_RECTANGLE, 4, 8}},
                                    .region = 5},
    [FN_clEnqueueReadImage] = {.sides = {{LAYOUT_PIXELS, 3, 0}}, .region = 4},
    [FN_clEnqueueWriteImage] = {.sides = {{LAYOUT_PIXELS, 3, 0}}, .region = 4},
    [FN_clEnqueueFillImage] = {.sides = {{LAYOUT_PIXELS, 3, 0}}, .region = 4},
    [FN_clEnqueueCopyImage] = {.sides = {{LAYOUT_PIXELS, 3, 0}, {LAYOUT_PIXELS, 4, 0}},
                               .region = 5},
    [FN_clEnqueueCopyImageToBuffer] = {.sides = {{LAYOUT_PIXELS, 3, 0}, {LAYOUT_BYTES, 5, 0}},
                                       .region = 4},
    [FN_clEnqueueCopyBufferToImage] = {.sides = {{LAYOUT_BYTES, 3, 0}, {LAYOUT_PIXELS, 4, 0}},
                                       .region = 5},
    [FN_clEnqueueMapBuffer] = {.sides = {{LAYOUT_BYTES, 4, 0}}, .map_flags = 3},
    [FN_clEnqueueMapImage] = {.sides = {{LAYOUT_PIXELS, 4, 0}}, .region = 5, .map_flags = 3},
    [FN_clEnqueueSVMMap] = {.map_flags = 2},
    [FN_clEnqueueSVMMapARM] = {.map_flags = 2},
};

static void record_side(struct invocation *invocation, struct side side, word region, uint8_t role)
{
    const word *arguments = invocation->call->arguments, origin = arguments[side.origin];
    if (side.layout == LAYOUT_BYTES) {
        invocation_record(invocation, role, origin);
    } else if (side.layout != LAYOUT_NONE && origin && region) {
        uint64_t row = IMAGE_ROW_PITCH, slice = row * IMAGE_SLICE_ROWS;
        if (side.layout == LAYOUT_RECTANGLE) {
            const word *pitches = &arguments[side.row_pitch];
            row = pitches[0] ? pitches[0] : word_at(region, 0);
            slice = pitches[1] ? pitches[1] : row * word_at(region, 1);
        }
        invocation_record(invocation, role,
                          word_at(origin, 0) + word_at(origin, 1) * row +
                              word_at(origin, 2) * slice);
        invocation_record(invocation, role + 1, row);
        invocation_record(invocation, role + 2, slice);
    }
}

static void record_transfer(struct invocation *invocation, const struct transfer *transfer)
{
    const word *arguments = invocation->call->arguments;
    const word region = transfer->region ? arguments[transfer->region] : 0;
    record_side(invocation, transfer->sides[0], region, ROLE_FIRST_START);
    record_side(invocation, transfer->sides[1], region, ROLE_SECOND_START);
    if (region) {
        invocation_record(invocation, ROLE_REGION_WIDTH, word_at(region, 0));
        invocation_record(invocation, ROLE_REGION_HEIGHT, word_at(region, 1));
    }
    if (transfer->map_flags)
        invocation_record(invocation, ROLE_ACCESS_FLAGS, arguments[transfer->map_flags]);
}

// A parameter in neither mask is unknown, or no memory. One in both is a write_only image.
static void record_launch(struct invocation *invocation)
{
    uint64_t restricted = 0, writable = 0;
    check_lock();
    const struct kernel *kernel = object_find(TYPE_KERNEL, invocation->call->arguments[1]);
    for (uint32_t i = 0; kernel && i < kernel->parameter_count && i < MASK_BITS; i++) {
        const enum parameter_use use = kernel->arguments[i].use;
        restricted |= (uint64_t)(use == PARAMETER_READ_ONLY || use == PARAMETER_WRITE_ONLY) << i;
        writable |= (uint64_t)(use == PARAMETER_READ_WRITE || use == PARAMETER_WRITE_ONLY) << i;
    }
    check_unlock();
    invocation_record(invocation, ROLE_ONE_WAY_PARAMETERS, restricted);
    invocation_record(invocation, ROLE_WRITABLE_PARAMETERS, writable);
}

static void record_order(struct invocation *invocation)
{
    check_lock();
    const struct queue *queue = object_find(TYPE_QUEUE, invocation->call->arguments[0]);
    const enum queue_order order = !queue               ? QUEUE_ORDER_UNKNOWN
                                   : queue->is_in_order ? QUEUE_IN_ORDER
                                                        : QUEUE_OUT_OF_ORDER;
    check_unlock();
    invocation_record(invocation, ROLE_QUEUE_ORDER, order);
}

static uint64_t argument_value(const struct invocation *invocation)
{
    const word *arguments = invocation->call->arguments;
    if (invocation->number != FN_clSetKernelArg || !arguments[3])
        return arguments[2]; // a pointer, or the size of local memory
    return hash_bytes(0, (const void *)arguments[3], arguments[2]);
}

// A property may import another API's memory, or give the buffer an address for kernels to follow.
static bool starts_unwritten(const struct invocation *invocation)
{
    const word *arguments = invocation->call->arguments;
    switch (invocation->number) {
    case FN_clCreateBuffer:
    case FN_clCreateImage:
    case FN_clCreateImage2D:
    case FN_clCreateImage3D:
        return !(arguments[1] & HOST_DATA_FLAGS);
    case FN_clCreateBufferWithProperties:
    case FN_clCreateImageWithProperties:
        return !(arguments[2] & HOST_DATA_FLAGS) && !(arguments[1] && word_at(arguments[1], 0));
    default:
        return false;
    }
}

// Only arguments that the driver has accepted are safe to read.
word ranges_instrument(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    const unsigned number = invocation->number;
    if (invocation_status(invocation, result))
        return result;
    if (function_has_trait(number, TRAIT_COMMAND | TRAIT_KEEPS | TRAIT_SETS_ARGUMENT) ||
        starts_unwritten(invocation))
        invocation_record(invocation, ROLE_CHECKED, true);
    if (function_has_trait(number, TRAIT_COMMAND))
        record_order(invocation);
    if (function_has_trait(number, TRAIT_LAUNCHES))
        record_launch(invocation);
    else if (function_has_trait(number, TRAIT_SETS_ARGUMENT))
        invocation_record(invocation, ROLE_ARGUMENT_VALUE, argument_value(invocation));
    else if (number == FN_clCreateSubBuffer)
        invocation_record(invocation, ROLE_ACCESS_FLAGS, invocation->call->arguments[1]);
    else
        record_transfer(invocation, &TRANSFERS[number]);
    return result;
}
