#include "check/queues.h"

#include "check/constants.h"
#include "check/pending.h"

uint64_t completed_waits;
static uint64_t latest_command;

static bool runs_in_order(const struct context *context, word queue)
{
    return !(driver_fact(context, FN_clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) &
             CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

word queue_create(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation), device = invocation->arguments[1];
    struct context *context = object_hold(TYPE_CONTEXT, invocation->arguments[0]);
    struct queue *queue = handle && context ? calloc(1, sizeof *queue) : NULL;
    if (!queue) {
        object_drop(context);
        return handle;
    }
    queue->object =
        (struct object){.handle = handle, .type = TYPE_QUEUE, .parent = &context->object};
    queue->is_in_order = runs_in_order(context, handle);
    check_lock();
    object_add(&queue->object);
    context->queues++;
    context->first_device = context->first_device ? context->first_device : device;
    context->uses_several_devices |= device != context->first_device;
    check_unlock();
    return handle;
}

word queue_release(struct invocation *invocation)
{
    check_lock();
    const struct queue *queue = object_find(TYPE_QUEUE, invocation->arguments[0]);
    if (queue && queue->object.references == 1)
        queue_context(queue)->queues -= queue_context(queue)->queues > 0;
    check_unlock();
    return object_release(invocation, TYPE_QUEUE);
}

word queue_set_property(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation);
    struct queue *queue = object_hold(TYPE_QUEUE, invocation->arguments[0]);
    if (queue)
        queue->is_in_order = runs_in_order(queue_context(queue), queue->object.handle);
    object_drop(queue);
    return result;
}

word queue_finish(struct invocation *invocation)
{
    struct queue *queue = object_hold(TYPE_QUEUE, invocation->arguments[0]);
    if (!queue)
        return invocation_proceed(invocation);
    check_lock();
    const uint64_t awaited = queue->enqueuing ? 0 : queue->latest;
    check_unlock();
    pending_read_deferred(queue);
    const word result = invocation_proceed(invocation);
    if (!(int32_t)result) {
        check_lock();
        queue->finished = larger(queue->finished, awaited);
        completed_waits++;
        check_unlock();
    }
    object_drop(queue);
    return result;
}

unsigned event_argument(const struct function *function)
{
    for (const struct operand_rule *rule = function->succeeded; rule->reading != READ_END; rule++)
        if (rule->role == (ACTION_CREATE | TYPE_EVENT))
            return rule->argument;
    return 0;
}

bool command_blocks(const struct invocation *invocation)
{
    for (const struct operand_rule *rule = invocation->function->entered; rule->reading; rule++)
        if (rule->role == ROLE_BLOCKING)
            return (uint32_t)invocation->arguments[rule->argument];
    return false;
}

bool command_escapes_bounds(const struct invocation *invocation)
{
    return function_has_trait(invocation->number, TRAIT_MAPS | TRAIT_UNMAPS) ||
           invocation->number == FN_clEnqueueSVMMemcpy ||
           invocation->number == FN_clEnqueueSVMMemFill;
}

bool command_begin(struct command *command, const struct invocation *invocation)
{
    *command = (struct command){0};
    const unsigned event = event_argument(invocation->function);
    if (event > 2) {
        command->wait_count = (uint32_t)invocation->arguments[event - 2];
        command->wait_list = (const word *)invocation->arguments[event - 1];
    }
    check_lock();
    struct queue *queue = command->queue = object_find(TYPE_QUEUE, invocation->arguments[0]);
    if (queue) {
        queue->object.holds++;
        command->number = queue->latest = ++latest_command;
        command->is_in_sequence = !queue->enqueuing++;
    }
    check_unlock();
    return queue;
}

static bool is_full_barrier(const struct command *command, unsigned number)
{
    return number == FN_clEnqueueBarrier ||
           (number == FN_clEnqueueBarrierWithWaitList && !command->wait_count);
}

void command_end(struct command *command, const struct invocation *invocation, bool has_succeeded)
{
    struct queue *queue = command->queue;
    const unsigned at = event_argument(invocation->function);
    const word *handle = has_succeeded && at ? (const word *)invocation->arguments[at] : NULL;
    struct event *event = handle ? calloc(1, sizeof *event) : NULL;
    check_lock();
    queue->enqueuing--;
    if (event) {
        event->object =
            (struct object){.handle = *handle, .type = TYPE_EVENT, .parent = &queue->object};
        event->command = command->number;
        event->is_in_sequence = command->is_in_sequence && queue->is_in_order;
        queue->object.holds++;
        object_add(&event->object);
    }
    if (has_succeeded && command->is_in_sequence && is_full_barrier(command, invocation->number))
        queue->latest_barrier = command->number;
    if (has_succeeded && command_blocks(invocation)) {
        completed_waits++;
        if (command->is_in_sequence && queue->is_in_order)
            queue->finished = larger(queue->finished, command->number);
    }
    check_unlock();
    object_drop(queue);
}

bool command_waits_for(const struct command *command, const struct queue *queue, uint64_t earlier)
{
    for (uint32_t i = 0; command->wait_list && i < command->wait_count; i++) {
        const struct event *event = object_find(TYPE_EVENT, command->wait_list[i]);
        if (event && event->object.parent == &queue->object &&
            (event->command == earlier || (event->is_in_sequence && event->command > earlier)))
            return true;
    }
    return false;
}

void event_finished(word handle)
{
    check_lock();
    const struct event *event = object_find(TYPE_EVENT, handle);
    completed_waits++;
    if (event && event->is_in_sequence) {
        struct queue *queue = (struct queue *)event->object.parent;
        queue->finished = larger(queue->finished, event->command);
    } else if (event && event->command) {
        pending_mark_finished(event->command);
    }
    check_unlock();
}

word user_event_create(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    struct event *event = handle ? calloc(1, sizeof *event) : NULL;
    check_lock();
    struct context *context = object_find(TYPE_CONTEXT, invocation->arguments[0]);
    if (context && handle)
        context->unset_user_events++;
    if (context && event) {
        event->object =
            (struct object){.handle = handle, .type = TYPE_EVENT, .parent = &context->object};
        event->is_unset = true;
        context->object.holds++;
        object_add(&event->object);
    } else {
        free(event);
    }
    check_unlock();
    return handle;
}

word user_event_set(struct invocation *invocation)
{
    struct event *event = object_hold(TYPE_EVENT, invocation->arguments[0]);
    if (event && event->is_unset && (int32_t)invocation->arguments[1] < 0)
        pending_cancel((struct context *)event->object.parent);
    const word result = invocation_proceed(invocation);
    check_lock();
    if (event && event->is_unset && !(int32_t)result) {
        event->is_unset = false;
        ((struct context *)event->object.parent)->unset_user_events--;
    }
    check_unlock();
    object_drop(event);
    return result;
}
