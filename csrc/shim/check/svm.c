#include "check/svm.h"

#include "check/constants.h"
#include "check/verdicts.h"

#include <search.h>

static void *blocks; // a search tree

// Blocks that overlap compare equal, so a range of one byte finds its block.
static int compare_blocks(const void *left_block, const void *right_block)
{
    const struct memory *left = left_block, *right = right_block;
    if (left->object.handle + range_bytes(left->range) <= right->object.handle)
        return -1;
    return right->object.handle + range_bytes(right->range) <= left->object.handle;
}

struct memory *svm_block_at(word pointer)
{
    static struct memory wanted = {.range.end = 1};
    wanted.object.handle = pointer;
    struct memory **found = (struct memory **)tfind(&wanted, &blocks, compare_blocks);
    return found ? *found : NULL;
}

static void destroy_block(struct object *object)
{
    struct memory *block = (struct memory *)object;
    const struct context *context = block->context;
    if (block->is_free_deferred) {
        DRIVER(context, clSVMFree, context->object.handle, (word)block->padded_block);
        DRIVER(context, clReleaseContext, context->object.handle);
    }
    memory_retire(block);
}

static word allocate_padded(struct invocation *invocation, struct memory *block)
{
    const size_t size = invocation->arguments[2];
    const uint32_t alignment = (uint32_t)invocation->arguments[3];
    if (!context_is_usable(block->context) || !size || size > block->context->max_allocation)
        return 0;
    const size_t padded_size = memory_add_guards(block, larger(alignment, GUARD_BYTES));
    if (padded_size > block->context->max_allocation)
        return 0;
    invocation->arguments[2] = padded_size;
    block->padded_block = (char *)proceed_quietly(invocation);
    invocation->arguments[2] = size;
    return block->padded_block ? (word)block->padded_block + block->bytes_before : 0;
}

word svm_allocate(struct invocation *invocation)
{
    const word *arguments = invocation->arguments;
    struct context *context = object_hold(TYPE_CONTEXT, arguments[0]);
    struct memory *block =
        context ? memory_new(context, invocation, CHECKED_SVM, arguments[1], arguments[2]) : NULL;
    word pointer = block ? allocate_padded(invocation, block) : 0;
    if (!pointer)
        pointer = invocation_proceed(invocation);
    if (!block || !pointer) {
        free(block);
        object_drop(context);
        return pointer;
    }
    if (!block->padded_block)
        block->bytes_before = block->bytes_after = 0;
    block->object.handle = pointer;
    block->object.type = TYPE_SVM;
    block->object.references = 1;
    block->object.destroy = destroy_block;
    check_lock();
    // With atomics, a running kernel may wait for the host or for another kernel.
    context->has_open_ended_work |= (arguments[1] & CL_MEM_SVM_ATOMICS) != 0;
    while (tdelete(block, &blocks, compare_blocks)) // freed where we could not see it
        ;
    tsearch(block, &blocks, compare_blocks);
    verdict_count_overhead(padding_bytes(block));
    check_unlock();
    return pointer;
}

// Forgets the block, and gives what the driver is to free now. That is 0 while a check has yet to
// read the zones: the program need only wait for its kernel, and our reads come after that.
static word forget_block(word pointer)
{
    check_lock();
    struct memory *block = svm_block_at(pointer);
    if (!block || block->object.handle != pointer) {
        check_unlock();
        return pointer;
    }
    tdelete(block, &blocks, compare_blocks);
    const bool is_checked = !LIST_EMPTY(&block->checks) && context_is_usable(block->context);
    block->object.references = 0;
    block->object.holds++;
    check_unlock();

    const word start = block->padded_block ? (word)block->padded_block : pointer;
    const struct context *context = block->context;
    block->is_free_deferred =
        is_checked && !DRIVER_STATUS(context, clRetainContext, context->object.handle);
    object_drop(block);
    return is_checked ? 0 : start;
}

word svm_free(struct invocation *invocation)
{
    const word pointer = invocation->arguments[1];
    invocation->arguments[1] = forget_block(pointer);
    return invocation->arguments[1] || !pointer ? invocation_proceed(invocation) : 0;
}

static void free_when_reached(word queue, uint32_t count, const word *pointers, void *data)
{
    (void)queue;
    struct context *context = data;
    for (uint32_t i = 0; i < count; i++) {
        const word start = forget_block(pointers[i]);
        if (start)
            DRIVER(context, clSVMFree, context->object.handle, start);
    }
    object_drop(context);
}

// The program's own callback frees through clSVMFree. Without one, ours has to.
word svm_enqueue_free(struct invocation *invocation)
{
    word *arguments = invocation->arguments;
    struct queue *queue = arguments[3] ? NULL : object_hold(TYPE_QUEUE, arguments[0]);
    if (!queue)
        return invocation_proceed(invocation);
    struct context *context = queue_context(queue);
    check_lock();
    context->object.holds++;
    check_unlock();
    object_drop(queue);
    arguments[3] = (word)free_when_reached;
    arguments[4] = (word)context;
    const word result = invocation_proceed(invocation);
    if ((int32_t)result)
        object_drop(context);
    return result;
}
