#include "check/dispatch.h"

#include "check/buffers.h"
#include "check/constants.h"
#include "check/kernels.h"
#include "check/launches.h"
#include "check/programs.h"
#include "check/svm.h"
#include "check/undestroyed.h"
#include "check/verdicts.h"
#include "resolve/modules.h"
#include "write/threads.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

// In a callback, waiting would hold up the very commands that we wait for. Drivers call back on
// threads of their own, or inside another call.
static void collect_unless_in_callback(enum collection collection)
{
    if (!pending_driver_function())
        return;
    pending_read_deferred(NULL);
    const bool may_wait = local.active == local.outermost && syscall(SYS_gettid) == getpid();
    pending_collect(may_wait ? collection : COLLECT_READY);
}

static void after_wait(void)
{
    pending_collect(COLLECT_DUE);
    undestroyed_write(false);
}

static word finish(struct invocation *invocation)
{
    const word result = queue_finish(invocation);
    after_wait();
    return result;
}

static word wait_for_events(struct invocation *invocation)
{
    pending_read_deferred(NULL);
    const word result = invocation_proceed(invocation);
    for (uint32_t i = 0; !(int32_t)result && i < (uint32_t)invocation->arguments[0]; i++)
        event_finished(((const word *)invocation->arguments[1])[i]);
    after_wait();
    return result;
}

static word query_event(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    const int32_t *status = answer_of(invocation, result, sizeof *status);
    if (status && (uint32_t)invocation->arguments[1] == CL_EVENT_COMMAND_EXECUTION_STATUS &&
        !*status) {
        event_finished(invocation->arguments[0]);
        collect_unless_in_callback(COLLECT_DUE);
    }
    return result;
}

// Our commands and their events count among the references to a queue and a context.
static word query_queue(struct invocation *invocation)
{
    if ((uint32_t)invocation->arguments[1] == CL_QUEUE_REFERENCE_COUNT)
        collect_unless_in_callback(COLLECT_DUE);
    return invocation_proceed(invocation);
}

static word query_context(struct invocation *invocation)
{
    if ((uint32_t)invocation->arguments[1] == CL_CONTEXT_REFERENCE_COUNT)
        collect_unless_in_callback(COLLECT_DUE);
    return context_query(invocation);
}

// Reads are deferred only while a context has one queue.
static word create_queue(struct invocation *invocation)
{
    const word handle = queue_create(invocation);
    pending_read_deferred(NULL);
    return handle;
}

static bool is_last_reference(const struct invocation *invocation, enum object_type type)
{
    check_lock();
    const struct object *object = object_find(type, invocation->arguments[0]);
    const bool is_last = object && object->references == 1;
    check_unlock();
    return is_last;
}

static word release_queue(struct invocation *invocation)
{
    if (is_last_reference(invocation, TYPE_QUEUE))
        collect_unless_in_callback(COLLECT_DUE);
    return queue_release(invocation);
}

static word release_context(struct invocation *invocation)
{
    if (is_last_reference(invocation, TYPE_CONTEXT))
        collect_unless_in_callback(COLLECT_ALL);
    return object_release(invocation, TYPE_CONTEXT);
}

static word free_svm(struct invocation *invocation)
{
    collect_unless_in_callback(COLLECT_DUE);
    return svm_free(invocation);
}

// Memory that only a finished check still holds has to go first, in case the device is full.
static word create_buffer(struct invocation *invocation)
{
    pending_collect(COLLECT_READY);
    return buffer_create(invocation);
}

static word create_command_buffer(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    pending_read_deferred(NULL);
    check_lock();
    const struct queue *queue =
        handle ? object_find(TYPE_QUEUE, *(const word *)invocation->arguments[1]) : NULL;
    if (queue)
        queue_context(queue)->has_unseen_commands = true;
    check_unlock();
    return handle;
}

static word enqueue_command_buffer(struct invocation *invocation)
{
    launch_skip();
    return invocation_proceed(invocation);
}

// These can wait for the host, or for another API, with no user event.
static bool is_open_ended(unsigned number)
{
    return number == FN_clEnqueueNativeKernel || number == FN_clEnqueueWaitSemaphoresKHR ||
           number == FN_clEnqueueReadHostPipeINTEL || number == FN_clEnqueueWriteHostPipeINTEL;
}

static word enqueue(struct invocation *invocation)
{
    const unsigned number = invocation->number;
    const bool launches = function_has_trait(number, TRAIT_LAUNCHES),
               blocks = command_blocks(invocation);
    struct command command;
    if (!command_begin(&command, invocation)) {
        if (launches)
            launch_skip();
        return invocation_proceed(invocation);
    }
    if (is_open_ended(number))
        queue_context(command.queue)->has_open_ended_work = true;
    if (blocks || number == FN_clEnqueueSVMFree || command_escapes_bounds(invocation))
        pending_read_deferred(blocks ? command.queue : NULL);
    word result;
    if (!launches) {
        memory_note_command(&command, invocation);
        result = number == FN_clEnqueueSVMFree ? svm_enqueue_free(invocation)
                                               : invocation_proceed(invocation);
    } else if (invocation->call->thread && context_is_usable(queue_context(command.queue))) {
        result = launch_with_checks(invocation, &command);
    } else {
        launch_skip();
        result = invocation_proceed(invocation);
    }
    const bool has_succeeded = !invocation_status(invocation, result);
    if (has_succeeded && function_has_trait(number, TRAIT_MAPS | TRAIT_UNMAPS))
        memory_note_mapping(invocation);
    command_end(&command, invocation, has_succeeded);
    if (blocks)
        after_wait();
    return result;
}

static instrument_function *const HANDLERS[FUNCTION_COUNT] = {
    [FN_clCreateContext] = context_create,
    [FN_clCreateContextFromType] = context_create,
    [FN_clGetContextInfo] = query_context,
    [FN_clReleaseContext] = release_context,
    [FN_clCreateCommandQueue] = create_queue,
    [FN_clCreateCommandQueueWithProperties] = create_queue,
    [FN_clCreateCommandQueueWithPropertiesKHR] = create_queue,
    [FN_clGetCommandQueueInfo] = query_queue,
    [FN_clSetCommandQueueProperty] = queue_set_property,
    [FN_clReleaseCommandQueue] = release_queue,
    [FN_clFinish] = finish,
    [FN_clWaitForEvents] = wait_for_events,
    [FN_clGetEventInfo] = query_event,
    [FN_clCreateUserEvent] = user_event_create,
    [FN_clSetUserEventStatus] = user_event_set,
    [FN_clCreateBuffer] = create_buffer,
    [FN_clCreateBufferWithProperties] = create_buffer,
    [FN_clCreateSubBuffer] = sub_buffer_create,
    [FN_clGetMemObjectInfo] = memory_query,
    [FN_clReleaseMemObject] = memory_release,
    [FN_clSVMAlloc] = svm_allocate,
    [FN_clSVMFree] = free_svm,
    [FN_clBuildProgram] = program_build,
    [FN_clCompileProgram] = program_build,
    [FN_clGetProgramBuildInfo] = program_build_query,
    [FN_clCreateKernel] = kernel_create,
    [FN_clCreateKernelsInProgram] = kernels_create,
    [FN_clCloneKernel] = kernel_clone,
    [FN_clGetKernelArgInfo] = kernel_argument_query,
    [FN_clSetKernelArg] = kernel_set_argument,
    [FN_clSetKernelArgSVMPointer] = kernel_set_argument,
    [FN_clSetKernelArgSVMPointerARM] = kernel_set_argument,
    [FN_clSetKernelArgMemPointerINTEL] = kernel_set_argument,
    [FN_clSetKernelArgDevicePointerEXT] = kernel_set_argument,
    [FN_clSetKernelExecInfo] = kernel_set_indirect_svm,
    [FN_clCreateCommandBufferKHR] = create_command_buffer,
    [FN_clEnqueueCommandBufferKHR] = enqueue_command_buffer,
};

static word dispatch(struct invocation *invocation)
{
    const struct function *function = invocation->function;
    const struct operand_rule first = function->entered[0];
    if (HANDLERS[invocation->number])
        return HANDLERS[invocation->number](invocation);
    if (function_has_trait(invocation->number, TRAIT_COMMAND))
        return enqueue(invocation);
    if (function->result_role == (ACTION_CREATE | TYPE_MEM))
        return other_memory_create(invocation);
    if (function->result_role == (ACTION_CREATE | TYPE_PROGRAM))
        return program_create(invocation);
    if ((first.role & ACTION_MASK) == ACTION_RETAIN)
        return object_retain(invocation, first.role & ~ACTION_MASK);
    if ((first.role & ACTION_MASK) == ACTION_RELEASE)
        return object_release(invocation, first.role & ~ACTION_MASK);
    return invocation_proceed(invocation);
}

// The child keeps the records, since its handles and pointers are still the padded ones.
static void resume_in_child(void)
{
    pending_abandon();
    verdicts_forget();
    undestroyed_forget();
    check_unlock();
}

static void handle_forks(void)
{
    pthread_atfork(check_lock, check_unlock, resume_in_child);
}

word check_instrument(struct invocation *invocation)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (check_is_locked_here())
        return invocation_proceed(invocation);
    pthread_once(&once, handle_forks);
    const word result = dispatch(invocation);
    verdicts_write(false);
    return result;
}

void check_begin_exit(void)
{
    undestroyed_begin_exit();
    if (local.outer_frame || check_is_locked_here()) // the driver is in the middle of a call
        return;
    const void *function = pending_driver_function();
    if (!function || !module_at((uintptr_t)function))
        return;
    local.outer_frame = __builtin_frame_address(0); // so that a loader's own calls are not recorded
    pending_read_deferred(NULL);
    pending_collect(COLLECT_ALL);
    local.outer_frame = NULL;
    verdicts_write(true);
}

void check_end_exit(void)
{
    if (check_is_locked_here())
        return;
    pending_count_unfinished();
    verdicts_write(true);
    undestroyed_write(true);
}
