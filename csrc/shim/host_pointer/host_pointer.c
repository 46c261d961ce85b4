#include "host_pointer/host_pointer.h"

#include "check/constants.h"
#include "check/queues.h"
#include "check/verdicts.h"
#include "heap/listener.h"
#include "host_pointer/arguments.h"
#include "host_pointer/faults.h"
#include "host_pointer/transfers.h"
#include "unwind/stacks.h"
#include "write/threads.h"

enum { CL_RUNNING = 1, CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM = 0x11b7 };

// Commands may write host memory that their arguments do not show, so contents are not compared.
static bool has_unseen_writers;
// A kernel can tell the host through SVM atomics that it has begun.
static atomic_bool kernels_can_signal;

static unsigned skip_reasons(bool has_room, bool compares_contents)
{
    if (!has_room)
        return 1U << SKIP_LIMIT;
    return (listener_sees_heap ? 0 : 1U << SKIP_HEAP_UNSEEN) |
           (compares_contents && has_unseen_writers ? 1U << SKIP_HOST_CONTENTS : 0);
}

static void count_skipped(unsigned reasons)
{
    for (; reasons; reasons &= reasons - 1) {
        check_lock();
        verdict_skip((enum skip_reason)__builtin_ctz(reasons), 1);
        check_unlock();
    }
}

// The program knows from now on that all before the milestone has finished. Needs the lock.
static void learn_locked(const struct milestone *milestone, uint32_t stack)
{
    order_learn(&milestone->clock);
    transfers_after_wait(milestone->position, stack);
    backed_after_wait(milestone->position, stack);
}

static void learn_of_event(word event, bool has_finished, uint32_t stack)
{
    listener_lock();
    struct milestone milestone = order_of_event(event);
    milestone.position.queue = has_finished ? milestone.position.queue : 0;
    learn_locked(&milestone, stack);
    listener_unlock();
}

static void learn_of_everything(uint32_t stack)
{
    listener_lock();
    const struct milestone milestone = order_of_everything();
    learn_locked(&milestone, stack);
    listener_unlock();
}

static void allow_unseen_writers(uint32_t stack)
{
    listener_lock();
    has_unseen_writers = true;
    transfers_expect_change(NULL, stack);
    backed_expect_change(NULL, 0);
    listener_unlock();
}

// Through these, the program's code or another API can tell how far the queue has come.
static bool reveals_progress(unsigned number)
{
    switch (number) {
    case FN_clEnqueueNativeKernel:
    case FN_clEnqueueSVMFree:
    case FN_clEnqueueSVMFreeARM:
    case FN_clEnqueueReleaseGLObjects:
    case FN_clEnqueueReleaseEGLObjectsKHR:
    case FN_clEnqueueReleaseExternalMemObjectsKHR:
    case FN_clEnqueueReleaseGrallocObjectsIMG:
    case FN_clEnqueueReleaseVA_APIMediaSurfacesINTEL:
    case FN_clEnqueueSignalSemaphoresKHR:
        return true;
    default:
        return kernels_can_signal && function_has_trait(number, TRAIT_LAUNCHES);
    }
}

static void before_command(const struct invocation *invocation, struct host_command *command,
                           struct milestone *milestone)
{
    const struct backed_command call = {invocation->stack, (uint16_t)invocation->number, 0, {0, 0}};
    struct ordering *ordering = &command->ordering;
    ordering->began = order_moment();
    order_before_command(ordering, milestone);
    if (reveals_progress(invocation->number)) { // perhaps before the call has even returned
        const struct milestone everything = order_of_everything();
        learn_locked(&everything, call.stack);
    }
    if (command_blocks(invocation))
        transfers_before_wait(call.stack);
    for (uint32_t i = 0; i < command->use_count; i++)
        backed_begin_use(&command->uses[i], &call);
    // A mapping that serves as a source may be refreshed, or go.
    if (function_has_trait(invocation->number, TRAIT_MAPS | TRAIT_UNMAPS))
        transfers_expect_change(NULL, call.stack);
    if (command->destination.start) {
        transfers_expect_change(&command->destination, call.stack);
        backed_expect_change(&command->destination, command->memory);
    }
}

// Gives the reasons for which they cannot be checked in full, a bit for each.
static unsigned add_transfers(const struct host_command *command, struct transfer transfer,
                              const struct scope scopes[2])
{
    unsigned skipped = 0;
    if (command->source.start) {
        transfer.region = command->source;
        transfer.scope = scopes[0];
        const bool may_change = has_unseen_writers || command->is_shared ||
                                transfers_may_change(&transfer.region) ||
                                backed_overlap(&transfer.region);
        transfer.hash = may_change ? 0 : region_hash(&transfer.region);
        skipped |= skip_reasons(transfer_add(&transfer), true);
    }
    if (command->destination.start) {
        transfer.region = command->destination;
        transfer.scope = scopes[1];
        transfer.hash = 0;
        transfer.is_read = true;
        transfer.is_result_taken =
            has_unseen_writers || command->is_shared || backed_overlap(&transfer.region);
        const bool is_added = transfer_add(&transfer);
        has_unseen_writers |= !is_added;
        skipped |= skip_reasons(is_added, false);
    }
    return skipped;
}

static word enqueue(struct invocation *invocation)
{
    struct host_command command;
    struct milestone milestone;
    read_command(invocation, &command);
    if (command.has_more_uses || invocation->number == FN_clEnqueueNativeKernel)
        allow_unseen_writers(invocation->stack);
    listener_lock();
    before_command(invocation, &command, &milestone);
    listener_unlock();

    const word result = invocation_proceed(invocation);
    const bool has_succeeded = !invocation_status(invocation, result);
    const bool blocks = command_blocks(invocation), is_pending = has_succeeded && !blocks;
    const unsigned event_at = event_argument(invocation->function);
    const word *event = has_succeeded && event_at ? (word *)invocation->arguments[event_at] : NULL;
    const struct scope scopes[2] = {scope_of(is_pending ? command.source.start : 0),
                                    scope_of(is_pending ? command.destination.start : 0)};
    const struct region mapped =
        is_pending ? mapped_region(invocation, result) : (struct region){0};
    command.ordering.needs_ticket =
        has_succeeded && (command.use_count || command.source.start || command.destination.start);

    listener_lock();
    struct backed_command call = {invocation->stack, (uint16_t)invocation->number, 0, {0, 0}};
    call.position.queue = command.ordering.queue;
    call.ticket = order_after_command(&command.ordering, &milestone, event ? *event : 0,
                                      &call.position.moment);
    for (uint32_t i = 0; i < command.use_count; i++)
        backed_end_use(&command.uses[i], &call);
    if (has_succeeded && command.source.start)
        transfers_take_result(&command.source);
    if (has_succeeded && command.destination.start)
        transfers_read_again(&command.destination, call.stack);
    const struct transfer transfer = {.position = call.position,
                                      .ticket = call.ticket,
                                      .stack = call.stack,
                                      .function = call.function};
    const unsigned skipped = is_pending ? add_transfers(&command, transfer, scopes) : 0;
    if (mapped.start &&
        !transfer_add(&(struct transfer){mapped, .position = call.position, .is_read = true}))
        has_unseen_writers = true;
    milestone.position.queue = has_succeeded ? milestone.position.queue : 0;
    if (blocks)
        learn_locked(&milestone, call.stack);
    listener_unlock();
    count_skipped(skipped);
    return result;
}

static word finish(struct invocation *invocation)
{
    listener_lock();
    const uint64_t began = order_moment();
    transfers_before_wait(invocation->stack);
    listener_unlock();
    const word result = invocation_proceed(invocation);
    listener_lock();
    struct milestone milestone = order_of_queue(invocation->arguments[0], began);
    milestone.position.queue = (int32_t)result ? 0 : milestone.position.queue;
    learn_locked(&milestone, invocation->stack);
    listener_unlock();
    return result;
}

static word wait_for_events(struct invocation *invocation)
{
    const word *events = (const word *)invocation->arguments[1];
    listener_lock();
    transfers_before_wait(invocation->stack);
    listener_unlock();
    const word result = invocation_proceed(invocation);
    for (uint32_t i = 0; events && i < (uint32_t)invocation->arguments[0]; i++)
        learn_of_event(events[i], !(int32_t)result, invocation->stack);
    return result;
}

// That a command runs tells that all before it have finished.
static word query_event(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    const int32_t *status = (const int32_t *)invocation->arguments[3];
    if (!(int32_t)result && status &&
        (uint32_t)invocation->arguments[1] == CL_EVENT_COMMAND_EXECUTION_STATUS &&
        *status <= CL_RUNNING)
        learn_of_event(invocation->arguments[0], !*status, invocation->stack);
    return result;
}

static word query_times(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    if (!(int32_t)result)
        learn_of_event(invocation->arguments[0], false, invocation->stack);
    return result;
}

// A failure ends the commands that wait for the event.
static word set_user_event(struct invocation *invocation)
{
    if ((int32_t)invocation->arguments[1] < 0)
        learn_of_everything(invocation->stack);
    return invocation_proceed(invocation);
}

struct callback {
    word function, data;
    uint32_t stack;
    bool is_for_event;
    struct milestone milestone;
};

static struct callback enter_callback(struct callback *boxed, bool has_finished)
{
    struct callback callback = *boxed;
    free(boxed);
    if (activity.is_busy)
        return callback;
    struct thread *const outer = local.active;
    if (trace_state == TRACE_RECORDING)
        thread_enter();
    listener_lock();
    if (!callback.is_for_event)
        callback.milestone = order_of_everything();
    callback.milestone.position.queue = has_finished ? callback.milestone.position.queue : 0;
    learn_locked(&callback.milestone, callback.stack);
    listener_unlock();
    thread_leave(outer);
    return callback;
}

static void on_event(word event, int32_t status, struct callback *boxed)
{
    const struct callback callback = enter_callback(boxed, !status);
    ((void (*)(word, int32_t, word))callback.function)(event, status, callback.data);
}

static void on_destruction(word object, struct callback *boxed)
{
    const struct callback callback = enter_callback(boxed, false);
    ((void (*)(word, word))callback.function)(object, callback.data);
}

// The program learns in its callback, so ours runs just before.
static word set_callback(struct invocation *invocation)
{
    const bool is_for_event = invocation->number == FN_clSetEventCallback;
    word *function = &invocation->arguments[is_for_event ? 2 : 1], *data = function + 1;
    struct callback *boxed = *function ? malloc(sizeof *boxed) : NULL;
    if (!boxed) {
        learn_of_everything(invocation->stack);
        return invocation_proceed(invocation);
    }
    listener_lock();
    *boxed = (struct callback){*function, *data, invocation->stack, is_for_event,
                               order_of_event(invocation->arguments[0])};
    listener_unlock();
    *function = is_for_event ? (word)on_event : (word)on_destruction;
    *data = (word)boxed;
    const word result = invocation_proceed(invocation);
    if ((int32_t)result)
        free(boxed);
    return result;
}

static word create_memory(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    const struct region region = handle ? backing_region(invocation, handle) : (struct region){0};
    const struct scope scope = scope_of(region.start);
    const bool is_shared = region.start && is_svm(region.start);
    listener_lock();
    backed_release(handle); // an earlier object's
    unsigned skipped = 0;
    if (region.start) {
        transfers_expect_change(&region, invocation->stack);
        transfers_take_result(&region);
        const bool may_change = is_shared || has_unseen_writers || transfers_may_change(&region);
        const bool is_added = backed_add(handle, &region, scope, invocation->stack, may_change);
        has_unseen_writers |= !is_added;
        skipped = skip_reasons(is_added, true);
    }
    listener_unlock();
    count_skipped(skipped);
    return handle;
}

static word release_memory(struct invocation *invocation)
{
    const word allocation = allocation_of(invocation->arguments[0]);
    const word result = invocation_proceed(invocation);
    if (!allocation_of(allocation)) {
        listener_lock();
        backed_release(allocation);
        listener_unlock();
    }
    return result;
}

static word create_queue_or_event(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    listener_lock();
    if (invocation->function->result_role == (ACTION_CREATE | TYPE_QUEUE))
        order_new_queue(handle);
    else
        order_new_user_event(handle);
    listener_unlock();
    return handle;
}

// What it holds, and on which queues, is not followed.
static word enqueue_command_buffer(struct invocation *invocation)
{
    learn_of_everything(invocation->stack);
    allow_unseen_writers(invocation->stack);
    return invocation_proceed(invocation);
}

static bool lets_kernels_reach_host(const struct invocation *invocation)
{
    const word *a = invocation->arguments;
    switch (invocation->number) {
    case FN_clSetKernelArgSVMPointer:
    case FN_clSetKernelArgSVMPointerARM:
    case FN_clSetKernelArgMemPointerINTEL:
        return a[2] && !is_svm(a[2]);
    case FN_clSetKernelExecInfo:
        return (uint32_t)a[1] == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM;
    default:
        return invocation->function->result_role == (ACTION_CREATE | TYPE_USM);
    }
}

static instrument_function *const HANDLERS[FUNCTION_COUNT] = {
    [FN_clFinish] = finish,
    [FN_clSetCommandQueueProperty] = finish,
    [FN_clWaitForEvents] = wait_for_events,
    [FN_clGetEventInfo] = query_event,
    [FN_clGetEventProfilingInfo] = query_times,
    [FN_clSetUserEventStatus] = set_user_event,
    [FN_clSetEventCallback] = set_callback,
    [FN_clSetMemObjectDestructorCallback] = set_callback,
    [FN_clSetMemObjectDestructorAPPLE] = set_callback,
    [FN_clSetContextDestructorCallback] = set_callback,
    [FN_clReleaseMemObject] = release_memory,
    [FN_clEnqueueBarrier] = enqueue,
    [FN_clEnqueueWaitForEvents] = enqueue,
    [FN_clEnqueueCommandBufferKHR] = enqueue_command_buffer,
};

word host_pointer_instrument(struct invocation *invocation)
{
    const unsigned number = invocation->number, created = invocation->function->result_role;
    if (activity.is_busy || check_is_locked_here()) // a signal handler has interrupted us
        return invocation_proceed(invocation);
    if (HANDLERS[number])
        return HANDLERS[number](invocation);
    if (function_has_trait(number, TRAIT_COMMAND))
        return enqueue(invocation);
    if (created == (ACTION_CREATE | TYPE_MEM))
        return create_memory(invocation);
    if (created == (ACTION_CREATE | TYPE_QUEUE) || created == (ACTION_CREATE | TYPE_EVENT))
        return create_queue_or_event(invocation);
    if (number == FN_clMemBlockingFreeINTEL || number == FN_clTerminateContextKHR)
        learn_of_everything(invocation->stack);
    if (number == FN_clSVMAlloc && invocation->arguments[1] & CL_MEM_SVM_ATOMICS)
        kernels_can_signal = true;
    if (lets_kernels_reach_host(invocation))
        allow_unseen_writers(invocation->stack);
    return invocation_proceed(invocation);
}

void host_memory_freed(const struct block *block)
{
    listener_lock();
    const bool is_needed = transfers_need(block) || backed_need(block);
    listener_unlock();
    if (!is_needed)
        return;
    // A driver frees its own memory, such as a mapping's, when it knows that it may.
    const bool is_drivers = local.outer_frame || activity.is_drivers;
    struct thread *const outer = local.active;
    struct thread *const thread = is_drivers ? NULL : thread_enter();
    const uint32_t stack = thread ? stack_identify(thread, block->frame, block->caller) : 0;
    listener_lock();
    transfers_freed(block, stack);
    backed_freed(block, stack);
    listener_unlock();
    thread_leave(outer);
}

void host_pointer_end_exit(void)
{
    struct thread *const outer = local.active;
    if (trace_state == TRACE_RECORDING && !activity.is_busy && thread_enter()) {
        listener_lock();
        faults_write_all();
        listener_unlock();
    }
    thread_leave(outer);
}

void host_pointer_forget(void)
{
    transfers_forget();
    backed_forget();
    faults_forget();
}
