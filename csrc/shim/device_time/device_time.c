#include "device_time/device_time.h"

#include "check/constants.h"
#include "check/contexts.h"
#include "check/queues.h"
#include "device_time/profiling.h"

static bool is_timed(unsigned number)
{
    return function_has_trait(number, TRAIT_LAUNCHES | TRAIT_MOVES | TRAIT_MAPS | TRAIT_UNMAPS) ||
           number == FN_clEnqueueMigrateMemObjects || number == FN_clEnqueueSVMMigrateMem ||
           number == FN_clEnqueueMigrateMemINTEL || number == FN_clEnqueueNativeKernel;
}

static void after_wait(struct invocation *invocation, word queue, enum search search)
{
    read_times_of_queue(invocation, queue, search);
    read_times_of_released_queues(invocation);
}

// Takes over a reference to the event. Returns whether it is time to look for finished commands.
static bool add_unread(struct invocation *invocation, struct unread_command *command)
{
    static uint64_t latest_id;
    timed_queues_lock();
    const uint64_t id = command->id = ++latest_id;
    struct timed_queue *queue = timed_queue_find(invocation->arguments[0]);
    const bool is_due = queue && queue->unread_count >= queue->read_at_count;
    if (queue) {
        STAILQ_INSERT_TAIL(&queue->unread, command, next);
        queue->unread_count++;
        timed_queue_update(queue);
    } else { // another thread has released the queue under this call
        free(command);
    }
    timed_queues_unlock();
    invocation_record(invocation, ROLE_TIMED_COMMAND, id);
    return is_due;
}

static word enqueue(struct invocation *invocation)
{
    const word handle = invocation->arguments[0];
    const unsigned at = event_argument(invocation->function);
    word *const event = &invocation->arguments[at];
    const bool gives_event = at && *event;
    timed_queues_lock();
    struct timed_queue *queue = timed_queue_find(handle);
    const bool is_wanted = queue && queue->generation == *process_generation &&
                           invocation->call->thread && is_timed(invocation->number);
    int32_t (*const retain)(word) = queue ? queue->driver.retain : NULL;
    if (queue)
        queue->has_given_events |= gives_event;
    timed_queues_unlock();
    struct unread_command *command = is_wanted ? calloc(1, sizeof *command) : NULL;
    if (command && !gives_event)
        *event = (word)&command->event;
    const word result = invocation_proceed(invocation);
    if (command && !gives_event)
        *event = 0;

    const bool has_succeeded = !invocation_status(invocation, result);
    if (command && has_succeeded && gives_event && !retain(word_at(*event, 0)))
        command->event = word_at(*event, 0);
    if (!command || !has_succeeded || !command->event)
        free(command);
    else if (add_unread(invocation, command))
        after_wait(invocation, handle, SEARCH_ALL);
    if (has_succeeded && command_blocks(invocation))
        after_wait(invocation, handle, SEARCH_OLDEST);
    return result;
}

static word finish(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    after_wait(invocation, invocation->arguments[0], SEARCH_ALL);
    return result;
}

static word wait_for_events(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    word previous = 0;
    for (uint32_t i = 0; !(int32_t)result && i < (uint32_t)invocation->arguments[0]; i++) {
        const word queue = queue_of_event(invocation, word_at(invocation->arguments[1], i));
        if (queue != previous)
            after_wait(invocation, queue, SEARCH_OLDEST);
        previous = queue;
    }
    return result;
}

static bool holds_event(word handle, word event)
{
    timed_queues_lock();
    const struct timed_queue *queue = timed_queue_find(handle);
    const struct unread_command *command = queue ? STAILQ_FIRST(&queue->unread) : NULL;
    while (command && command->event != event)
        command = STAILQ_NEXT(command, next);
    timed_queues_unlock();
    return command;
}

static word query_event(struct invocation *invocation)
{
    const word event = invocation->arguments[0], result = invocation_proceed(invocation);
    const uint32_t name = (uint32_t)invocation->arguments[1];
    uint32_t *answer = answer_of(invocation, result, sizeof *answer);
    if (answer && name == CL_EVENT_COMMAND_EXECUTION_STATUS && !*answer)
        after_wait(invocation, queue_of_event(invocation, event), SEARCH_OLDEST);
    else if (answer && name == CL_EVENT_REFERENCE_COUNT)
        *answer -= holds_event(queue_of_event(invocation, event), event);
    return result;
}

static word count_queue_reference(struct invocation *invocation)
{
    const word handle = invocation->arguments[0];
    const bool retains = invocation->number == FN_clRetainCommandQueue;
    timed_queues_lock();
    struct timed_queue *queue = timed_queue_find(handle);
    const bool is_last = queue && !retains && queue->references == 1;
    timed_queues_unlock();
    if (is_last)
        read_times_of_queue(invocation, handle, SEARCH_ALL);
    // Before the driver has it, since another thread may then be given the same handle.
    timed_queues_lock();
    queue = timed_queue_find(handle);
    if (queue && (retains || queue->references)) {
        queue->references += retains ? 1 : -1;
        timed_queue_update(queue);
    }
    timed_queues_unlock();
    const word result = invocation_proceed(invocation);
    if (is_last) // some drivers finish the queue here
        read_times_of_released_queues(invocation);
    return result;
}

static word create_context(struct invocation *invocation)
{
    event_functions_beside(invocation, &(struct event_functions){0}); // for extensions to use
    return invocation_proceed(invocation);
}

static word query_context(struct invocation *invocation)
{
    if ((uint32_t)invocation->arguments[1] == CL_CONTEXT_REFERENCE_COUNT)
        read_times_of_context(invocation, invocation->arguments[0], SEARCH_ALL);
    return invocation_proceed(invocation);
}

// Our events must not keep it alive.
static word release_context(struct invocation *invocation)
{
    if (invocation->arguments[0] && timed_queues_have_orphans())
        read_times_of_context(invocation, invocation->arguments[0], SEARCH_AND_ABANDON);
    return invocation_proceed(invocation);
}

static instrument_function *const HANDLERS[FUNCTION_COUNT] = {
    [FN_clCreateContext] = create_context,
    [FN_clCreateContextFromType] = create_context,
    [FN_clGetContextInfo] = query_context,
    [FN_clReleaseContext] = release_context,
    [FN_clCreateCommandQueue] = profiled_queue_create,
    [FN_clCreateCommandQueueWithProperties] = profiled_queue_create,
    [FN_clCreateCommandQueueWithPropertiesKHR] = profiled_queue_create,
    [FN_clGetCommandQueueInfo] = profiled_queue_query,
    [FN_clSetCommandQueueProperty] = profiled_queue_set_property,
    [FN_clRetainCommandQueue] = count_queue_reference,
    [FN_clReleaseCommandQueue] = count_queue_reference,
    [FN_clFinish] = finish,
    [FN_clWaitForEvents] = wait_for_events,
    [FN_clGetEventInfo] = query_event,
    [FN_clGetEventProfilingInfo] = profiled_event_query_time,
};

word device_time_instrument(struct invocation *invocation)
{
    instrument_function *handler = HANDLERS[invocation->number];
    if (!handler && function_has_trait(invocation->number, TRAIT_COMMAND))
        handler = enqueue;
    return handler && !timed_queues_are_locked_here() ? handler(invocation)
                                                      : invocation_proceed(invocation);
}
