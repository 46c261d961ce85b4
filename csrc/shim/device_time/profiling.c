#include "device_time/profiling.h"

#include "check/constants.h"
#include "check/contexts.h"
#include "device_time/reading.h"
#include "hook/layer.h"

enum {
    CL_PROFILING_INFO_NOT_AVAILABLE = -7,
    CL_INVALID_QUEUE_PROPERTIES = -35,
    CL_QUEUE_PROFILING_ENABLE = 1 << 1,
    CL_QUEUE_ON_DEVICE = 1 << 2,
    CL_QUEUE_PROPERTIES_ARRAY = 0x1098,
};

static _Atomic bool hides_any_profiling;

bool event_functions_beside(const struct invocation *invocation, struct event_functions *found)
{
    static struct {
        const void *real;
        struct event_functions functions;
    } known[FUNCTION_COUNT];
    // An extension's function lies in the driver, which exports none of ours.
    static struct event_functions latest;
    const void *real = invocation->call->real;
    timed_queues_lock();
    const bool is_known = known[invocation->number].real == real;
    *found = known[invocation->number].functions;
    timed_queues_unlock();
    if (is_known)
        return true;
    *found = (struct event_functions){
        function_beside("clGetEventInfo", real), function_beside("clGetEventProfilingInfo", real),
        function_beside("clRetainEvent", real), function_beside("clReleaseEvent", real)};
    timed_queues_lock();
    if (found->get_info && found->get_time && found->retain && found->release) {
        known[invocation->number].real = real;
        known[invocation->number].functions = latest = *found;
    }
    *found = latest;
    timed_queues_unlock();
    return found->get_info;
}

word queue_of_event(const struct invocation *invocation, word event)
{
    struct event_functions driver;
    word queue = 0;
    if (event && event_functions_beside(invocation, &driver))
        driver.get_info(event, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL);
    return queue;
}

// Keeps the program's list in `queue`, and copies it to `changed`. Gives the place of the flags
// there, or NULL for a list that is too long.
static uint64_t *copy_properties(word list, struct timed_queue *queue, uint64_t *changed)
{
    uint64_t *flags = NULL;
    size_t count = 0;
    for (; list && word_at(list, count); count += 2) {
        if (count + 2 >= MOST_QUEUE_PROPERTIES)
            return NULL;
        queue->properties[count] = changed[count] = word_at(list, count);
        queue->properties[count + 1] = changed[count + 1] = word_at(list, count + 1);
        flags = changed[count] == CL_QUEUE_PROPERTIES ? &changed[count + 1] : flags;
    }
    queue->property_bytes = list ? (count + 1) * sizeof *changed : 0;
    if (flags)
        return flags;
    changed[count] = CL_QUEUE_PROPERTIES;
    return &changed[count + 1];
}

// Drivers differ on whether an empty list reads back as its closing 0 or as nothing, so ask a queue
// that is made as the program wrote it.
static void measure_empty_list(struct invocation *invocation, size_t *bytes)
{
    const void *real = invocation->call->real;
    int32_t (*get_info)(word, uint32_t, size_t, void *, size_t *) =
        function_beside("clGetCommandQueueInfo", real);
    int32_t (*release)(word) = function_beside("clReleaseCommandQueue", real);
    const word handle = get_info && release ? invocation_proceed(invocation) : 0;
    if (handle) {
        get_info(handle, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, bytes);
        release(handle);
    }
}

word profiled_queue_create(struct invocation *invocation)
{
    struct timed_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return invocation_proceed(invocation);
    const bool takes_list = invocation->number != FN_clCreateCommandQueue;
    word *properties = &invocation->arguments[2];
    const word asked = *properties;
    uint64_t changed[MOST_QUEUE_PROPERTIES + 2] = {0};
    uint64_t *flags = takes_list ? copy_properties(asked, queue, changed) : properties;
    bool is_timed = flags && !(*flags & CL_QUEUE_ON_DEVICE) &&
                    event_functions_beside(invocation, &queue->driver);
    if (is_timed) {
        if (takes_list && asked && !word_at(asked, 0))
            measure_empty_list(invocation, &queue->property_bytes);
        queue->is_in_order = !(*flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        queue->hides_profiling = !(*flags & CL_QUEUE_PROFILING_ENABLE);
        *flags |= CL_QUEUE_PROFILING_ENABLE;
        *properties = takes_list && queue->hides_profiling ? (word)changed : *properties;
    }
    word handle = invocation_proceed(invocation);
    *properties = asked;
    if (queue->hides_profiling &&
        invocation_status(invocation, handle) == CL_INVALID_QUEUE_PROPERTIES) {
        handle = invocation_proceed(invocation);
        is_timed = queue->hides_profiling = false;
    }
    if (!handle) {
        free(queue);
        return handle;
    }
    queue->handle = handle;
    queue->context = invocation->arguments[0];
    queue->generation = is_timed ? *process_generation : 0;
    queue->references = 1;
    queue->has_other_properties = takes_list && queue->hides_profiling;
    queue->read_at_count = COMMANDS_BETWEEN_READS;
    if (queue->hides_profiling)
        hides_any_profiling = true;
    timed_queues_lock();
    timed_queue_add(queue);
    timed_queues_unlock();
    return handle;
}

static bool hides_profiling(word handle)
{
    timed_queues_lock();
    const struct timed_queue *queue = timed_queue_find(handle);
    const bool hides = queue && queue->hides_profiling;
    timed_queues_unlock();
    return hides;
}

static word query_property_list(struct invocation *invocation)
{
    uint64_t properties[MOST_QUEUE_PROPERTIES];
    timed_queues_lock();
    const struct timed_queue *queue = timed_queue_find(invocation->arguments[0]);
    const bool is_changed = queue && queue->has_other_properties;
    const size_t bytes = is_changed ? queue->property_bytes : 0;
    if (is_changed)
        memcpy(properties, queue->properties, bytes);
    timed_queues_unlock();
    word *room = &invocation->arguments[2];
    const word asked[] = {room[0], room[1], room[2]};
    if (!is_changed || (asked[1] && asked[0] < bytes)) // too little room for ours as well
        return invocation_proceed(invocation);

    size_t unused; // the driver still says whether it knows the query
    memcpy(room, (word[]){0, 0, (word)&unused}, sizeof asked);
    const word result = invocation_proceed(invocation);
    memcpy(room, asked, sizeof asked);
    if (!(int32_t)result && asked[1])
        memcpy((void *)asked[1], properties, bytes);
    if (!(int32_t)result && asked[2])
        *(size_t *)asked[2] = bytes;
    return result;
}

word profiled_queue_query(struct invocation *invocation)
{
    const word handle = invocation->arguments[0];
    const uint32_t name = (uint32_t)invocation->arguments[1];
    if (name == CL_QUEUE_PROPERTIES_ARRAY)
        return query_property_list(invocation);
    if (name == CL_QUEUE_REFERENCE_COUNT) // some drivers count each event
        read_times_of_queue(invocation, handle, SEARCH_ALL);
    const word result = invocation_proceed(invocation);
    uint64_t *flags = answer_of(invocation, result, sizeof *flags);
    if (flags && name == CL_QUEUE_PROPERTIES && hides_profiling(handle))
        *flags &= ~(uint64_t)CL_QUEUE_PROFILING_ENABLE;
    return result;
}

word profiled_queue_set_property(struct invocation *invocation)
{
    word *arguments = invocation->arguments;
    const word asked = arguments[1];
    const bool enables = (uint32_t)arguments[2], was_hidden = hides_profiling(arguments[0]);
    arguments[1] &= enables ? asked : ~(word)CL_QUEUE_PROFILING_ENABLE;
    const word result = invocation_proceed(invocation);
    arguments[1] = asked;
    if ((int32_t)result)
        return result;
    if (was_hidden && arguments[3])
        *(uint64_t *)arguments[3] &= ~(uint64_t)CL_QUEUE_PROFILING_ENABLE;
    timed_queues_lock();
    struct timed_queue *queue = timed_queue_find(arguments[0]);
    if (queue && asked & CL_QUEUE_PROFILING_ENABLE) {
        queue->hides_profiling = !enables;
        hides_any_profiling = true;
    }
    if (queue && asked & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        queue->is_in_order = !enables;
    timed_queues_unlock();
    return result;
}

// A driver that fakes its times gives them on any queue.
static bool has_fake_times(const struct invocation *invocation, word event)
{
    struct event_functions driver;
    uint64_t end = 0;
    return event_functions_beside(invocation, &driver) &&
           !driver.get_time(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) && end &&
           end < LEAST_REAL_DEVICE_TIME;
}

word profiled_event_query_time(struct invocation *invocation)
{
    const word event = invocation->arguments[0];
    if (hides_any_profiling && hides_profiling(queue_of_event(invocation, event)) &&
        !has_fake_times(invocation, event))
        return (word)CL_PROFILING_INFO_NOT_AVAILABLE;
    return invocation_proceed(invocation);
}
