#include "check/launches.h"

#include "check/constants.h"
#include "check/kernels.h"
#include "check/verdicts.h"
#include "hook/images.h"

enum { MAX_CHECKS = 128, MAX_AWAITED = 32, MAX_DEFERRED_LAUNCHES = 1024, MAX_DIMENSIONS = 3 };

// A site's launches are each checked by themselves until this many checks have come out clean.
// A kernel can cast const away, so its first launches have those arguments checked too.
enum { CLEAN_CHECKS_TO_TRUST = 64, LAUNCHES_WITH_CONST = 4 };

// Snapshots cost more. The periods are prime, so that buffers that take turns are all seen.
enum { FIRST_NEIGHBOURS = 64, NEIGHBOURS_PERIOD = 17, FIRST_CONTENTS = 16, CONTENTS_PERIOD = 61 };
enum { CONTENTS_ZONE_BYTES = 2 << 20 };

struct launch {
    const struct command *command;
    const struct kernel *kernel;
    struct check blank; // what all its checks have in common
    struct site_history history;
    bool may_defer, must_flush, takes_snapshots;
    struct check *checks[MAX_CHECKS];    // claimed
    struct check *displaced[MAX_CHECKS]; // deferred ones of other launches, to be read first
    struct check *awaited[MAX_AWAITED];  // held: on other queues, and to be finished first
    unsigned check_count, displaced_count, awaited_count;
};

static bool may_write(const struct argument *argument)
{
    return argument->use != PARAMETER_READ_ONLY;
}

static struct memory *live_memory(const struct argument *argument)
{
    struct memory *memory = argument->memory;
    return memory && memory->object.references + memory->object.holds ? memory : NULL;
}

static struct check plan_for(const struct launch *launch, uint32_t index, enum check_kind kind)
{
    struct memory *memory = launch->kernel->arguments[index].memory;
    struct check plan = launch->blank;
    plan.object.parent = &memory->object;
    plan.kind = kind;
    plan.subject.object = memory->kind;
    plan.subject.created_stack = memory->created_stack;
    plan.subject.argument =
        index < launch->kernel->parameter_count ? (int32_t)index : INDIRECT_ARGUMENT;
    return plan;
}

static void set_zones(struct check *plan, struct range before, struct range after)
{
    plan->zones[ZONE_BEFORE] = (struct zone){.read = before, .judged = before};
    plan->zones[ZONE_AFTER] = (struct zone){.read = after, .judged = after};
}

static struct check *add_check(struct launch *launch, const struct check *plan)
{
    struct check *check = launch->check_count < MAX_CHECKS ? pending_add(plan) : NULL;
    if (check)
        launch->checks[launch->check_count++] = check;
    else
        verdict_skip(SKIP_LIMIT, 1);
    return check;
}

static struct check *latest_guard_check(const struct memory *allocation)
{
    struct check *check = LIST_FIRST(&allocation->checks);
    while (check && check->kind != CHECK_GUARDS)
        check = LIST_NEXT(check, of_allocation);
    return check;
}

// Its reads must come before this launch, or it would be blamed for what this one writes.
static void displace(struct launch *launch, struct check *check)
{
    if (!check || check->state != CHECK_DEFERRED || launch->displaced_count == MAX_CHECKS)
        return;
    pending_set_state(check, CHECK_CLAIMED);
    check->behind = launch->command->number;
    launch->displaced[launch->displaced_count++] = check;
}

static bool is_among(struct check *const *checks, unsigned count, const struct check *check)
{
    while (count && checks[count - 1] != check)
        count--;
    return count;
}

static bool is_ordered_after(const struct command *command, const struct queue *queue,
                             uint64_t earlier)
{
    return queue == command->queue && (queue->is_in_order || earlier < queue->latest_barrier);
}

// Makes the launch wait for an earlier launch's reads, where that cannot hold it up for good.
static bool can_follow(struct launch *launch, struct check *earlier)
{
    const struct command *command = launch->command;
    if (is_among(launch->displaced, launch->displaced_count, earlier))
        return earlier->queue == command->queue;
    if (earlier->state != CHECK_ENQUEUED)
        return false;
    if (!earlier->done || is_ordered_after(command, earlier->queue, earlier->behind))
        return true;
    const bool is_safe = earlier->has_launch_finished ||
                         earlier->behind <= earlier->queue->finished ||
                         command_waits_for(command, earlier->queue, earlier->behind) ||
                         (!context_may_stall(queue_context(command->queue)) &&
                          (earlier->is_flushed || earlier->queue == command->queue));
    if (!is_safe || launch->awaited_count == MAX_AWAITED)
        return false;
    earlier->object.holds++;
    launch->awaited[launch->awaited_count++] = earlier;
    return true;
}

static bool meets_contention(struct launch *launch, const struct memory *allocation)
{
    bool is_contended = false;
    struct check *earlier;
    LIST_FOREACH(earlier, &allocation->checks, of_allocation)
    {
        if (earlier->kind != CHECK_GUARDS)
            continue;
        if (!can_follow(launch, earlier))
            is_contended = earlier->is_contended = true;
        else if (!earlier->is_contended) // so it follows all before it
            break;
    }
    return is_contended;
}

static void plan_guards(struct launch *launch, uint32_t index)
{
    struct check plan = plan_for(launch, index, CHECK_GUARDS);
    struct memory *memory = check_memory(&plan);
    struct queue *queue = launch->command->queue;
    struct check *latest = latest_guard_check(memory);
    if (latest && is_among(launch->checks, launch->check_count, latest))
        return; // it is also an earlier argument
    const bool is_trusted =
        launch->history.clean_checks >= CLEAN_CHECKS_TO_TRUST || pending_is_crowded();
    const bool host_can_write = memory->mappings || memory->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER;
    const bool is_intact = is_trusted && !host_can_write && !memory->must_arm &&
                           memory->armed_on == queue && queue->is_in_order &&
                           !memory->context->has_unseen_commands;
    if (is_intact && launch->may_defer && latest && latest->state == CHECK_DEFERRED &&
        latest->queue == queue && latest->launches < MAX_DEFERRED_LAUNCHES &&
        launch->check_count < MAX_CHECKS &&
        !memcmp(&latest->subject, &plan.subject, sizeof plan.subject)) {
        pending_set_state(latest, CHECK_CLAIMED);
        latest->launches++;
        launch->checks[launch->check_count++] = latest;
        return;
    }
    displace(launch, latest);
    const unsigned awaited_before = launch->awaited_count;
    plan.is_contended = meets_contention(launch, memory);
    plan.arms = !is_intact || plan.is_contended || launch->awaited_count > awaited_before;
    set_zones(&plan, (struct range){-GUARD_BYTES, 0},
              (struct range){memory->range.end, memory->range.end + memory->bytes_after});
    memory->armed_on = add_check(launch, &plan) && !plan.is_contended ? queue : NULL;
}

static void note_rival(struct check *plan, struct range own, struct range other)
{
    const int64_t gaps[] = {[ZONE_BEFORE] = own.start - other.end,
                            [ZONE_AFTER] = other.start - own.end};
    for (unsigned side = 0; side < ZONE_COUNT; side++) {
        uint64_t *rival = &plan->zones[side].rival;
        if (gaps[side] > 0 && (!*rival || (uint64_t)gaps[side] < *rival))
            *rival = (uint64_t)gaps[side];
    }
}

// A snapshot would share the launch's wait list. PoCL 3 aborts where a failure reaches a command
// by two ways, and other drivers cancel only the first of our reads.
static bool may_be_cancelled(const struct command *command)
{
    const struct context *context = queue_context(command->queue);
    return command->wait_count &&
           (context->has_cancelled ||
            (context->padding == PADDING_HOST_MEMORY && context->unset_user_events));
}

// Leaves out what another argument, a mapping or a command without order may write.
static void plan_snapshots(struct launch *launch, struct check *plan)
{
    const struct memory *memory = check_memory(plan), *allocation = memory->allocation;
    const struct command *command = launch->command;
    for (uint32_t i = 0; i < launch->kernel->argument_count; i++) {
        const struct argument *argument = &launch->kernel->arguments[i];
        const struct memory *other = live_memory(argument);
        if (!other || other == memory || other->allocation != allocation)
            continue;
        check_exclude(plan, other->range);
        if (may_write(argument) && plan->kind == CHECK_NEIGHBOURS)
            note_rival(plan, memory->range, other->range);
    }
    check_exclude(plan, allocation->mapped);
    for (const struct use *use = allocation->uses; use < allocation->uses + MAX_USING_QUEUES;
         use++) {
        const bool is_ahead =
            use_is_finished(use) ||
            (command->is_in_sequence && is_ordered_after(command, use->queue, use->latest)) ||
            (use->queue->is_in_order && command_waits_for(command, use->queue, use->latest));
        if (!is_ahead)
            check_exclude(plan, use->written);
    }
    const bool is_empty = range_is_empty(plan->zones[ZONE_BEFORE].judged) &&
                          range_is_empty(plan->zones[ZONE_AFTER].judged);
    if (is_empty || allocation->has_untracked_uses || allocation->context->has_unseen_commands ||
        allocation->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER)
        verdict_skip(SKIP_IN_USE, 1);
    else if (may_be_cancelled(command))
        verdict_skip(SKIP_USER_EVENT, 1);
    else
        launch->takes_snapshots |= add_check(launch, plan) != NULL;
}

static bool is_sampled(const struct launch *launch, uint32_t first, uint32_t period)
{
    const uint32_t launches = launch->history.launches;
    if (launches < first || launches % period == 0)
        return true;
    verdict_skip(SKIP_SAMPLED, 1);
    return false;
}

static void plan_neighbours(struct launch *launch, uint32_t index)
{
    struct check plan = plan_for(launch, index, CHECK_NEIGHBOURS);
    const struct memory *memory = check_memory(&plan), *allocation = memory->allocation;
    const struct range own = memory->range;
    const uint64_t room = (uint64_t)(allocation->range.end - own.end) + allocation->bytes_after;
    const uint64_t after =
        smaller(smaller(larger(range_bytes(own), GUARD_BYTES), LONGEST_GUARD_BYTES), room);
    set_zones(&plan, (struct range){own.start - GUARD_BYTES, own.start},
              (struct range){own.end, own.end + (int64_t)after});
    if (is_sampled(launch, FIRST_NEIGHBOURS, NEIGHBOURS_PERIOD))
        plan_snapshots(launch, &plan);
}

// Of a large buffer, both ends.
static void plan_contents(struct launch *launch, uint32_t index)
{
    if (!is_sampled(launch, FIRST_CONTENTS, CONTENTS_PERIOD))
        return;
    struct check plan = plan_for(launch, index, CHECK_CONTENTS);
    const struct range own = check_memory(&plan)->range;
    const size_t head = smaller(range_bytes(own), CONTENTS_ZONE_BYTES);
    const size_t tail = smaller(range_bytes(own) - head, CONTENTS_ZONE_BYTES);
    set_zones(&plan, (struct range){own.start, own.start + (int64_t)head},
              (struct range){own.end - (int64_t)tail, own.end});
    if (head + tail < range_bytes(own))
        verdict_skip(SKIP_PARTIAL, 1);
    plan_snapshots(launch, &plan);
}

// A command on the padded parent could move it between devices, or under a mapping.
static bool can_reach_zones(const struct memory *allocation)
{
    const struct context *context = allocation->context;
    return context->is_all_cpus ||
           (!context->uses_several_devices && !(allocation->padded_parent && allocation->mappings));
}

static bool was_planned(const struct launch *launch, uint32_t index)
{
    const struct argument *arguments = launch->kernel->arguments;
    for (uint32_t i = 0; i < smaller(index, launch->kernel->parameter_count); i++)
        if (arguments[i].memory == arguments[index].memory && may_write(&arguments[i]))
            return true;
    return false;
}

static void plan_writable(struct launch *launch, uint32_t index, struct memory *memory)
{
    struct memory *allocation = memory->allocation;
    const bool is_checkable = has_guards(allocation) && memory->kind != CHECKED_IMAGE;
    if (!is_checkable || !can_reach_zones(allocation) || memory != allocation) {
        displace(launch, latest_guard_check(allocation));
        allocation->armed_on = NULL;
    }
    if (!is_checkable) {
        verdict_skip(memory->kind == CHECKED_IMAGE ? SKIP_IMAGE : allocation->why_unguarded, 1);
    } else if (!can_reach_zones(allocation)) {
        verdict_skip(allocation->mappings ? SKIP_IN_USE : SKIP_SEVERAL_DEVICES, 1);
    } else if (!was_planned(launch, index)) {
        (memory == allocation ? plan_guards : plan_neighbours)(launch, index);
        if (memory->flags & CL_MEM_READ_ONLY)
            plan_contents(launch, index);
    }
}

static void plan_read_only(struct launch *launch, uint32_t index, struct memory *memory)
{
    if (memory->flags & CL_MEM_WRITE_ONLY && memory->kind != CHECKED_IMAGE) {
        struct fault_note fault = {.subject = plan_for(launch, index, CHECK_CONTENTS).subject,
                                   .size = range_bytes(memory->range)};
        fault.subject.fault = FAULT_READS_WRITE_ONLY;
        verdict_add_fault(&fault);
    }
    const bool is_suspect = launch->history.launches < LAUNCHES_WITH_CONST || memory->must_arm;
    if (is_suspect && launch->may_defer && has_guards(memory) && !memory->sub_buffers &&
        can_reach_zones(memory))
        plan_guards(launch, index);
}

static void plan_checks(struct launch *launch)
{
    const struct kernel *kernel = launch->kernel;
    const struct queue *queue = launch->command->queue;
    struct site_history *history = site_history(&launch->blank.subject);
    launch->history = *history;
    history->launches++;
    launch->must_flush = queue_context(queue)->queues > 1;
    launch->may_defer = queue->is_in_order && !launch->must_flush;
    for (int is_second_pass = 0; is_second_pass < 2; is_second_pass++) {
        for (uint32_t i = 0; i < kernel->argument_count; i++) {
            const struct argument *argument = &kernel->arguments[i];
            struct memory *memory = live_memory(argument);
            if (may_write(argument) == is_second_pass)
                continue;
            if (memory && memory->context == queue_context(queue))
                (is_second_pass ? plan_read_only : plan_writable)(launch, i, memory);
            else if (argument->is_foreign && !is_second_pass)
                verdict_skip(SKIP_NO_GUARDS, 1);
            if (memory && argument->use == PARAMETER_UNKNOWN && memory->flags & CL_MEM_WRITE_ONLY)
                verdict_skip(SKIP_UNKNOWN_PARAMETER, 1);
        }
    }
}

static void note_uses(const struct launch *launch, const struct invocation *invocation)
{
    check_lock();
    for (uint32_t i = 0; i < launch->kernel->argument_count; i++) {
        const struct argument *argument = &launch->kernel->arguments[i];
        struct memory *memory = live_memory(argument);
        if (!memory)
            continue;
        // An overrun of this launch must not be laid on another.
        const struct range reached = {memory->range.start - LONGEST_GUARD_BYTES,
                                      memory->range.end + LONGEST_GUARD_BYTES};
        struct queue *replaced = memory_use(memory, launch->command, invocation,
                                            may_write(argument) ? reached : (struct range){0, 0});
        if (replaced) {
            check_unlock();
            object_drop(replaced);
            check_lock();
        }
    }
    check_unlock();
}

static uint64_t work_items(const struct invocation *invocation)
{
    const bool is_task = invocation->number == FN_clEnqueueTask;
    const size_t *sizes = is_task ? NULL : (const size_t *)invocation->arguments[4];
    uint64_t items = 1;
    for (uint32_t i = 0; sizes && i < (uint32_t)invocation->arguments[2] && i < MAX_DIMENSIONS; i++)
        items = saturating_product(items, sizes[i]);
    return items;
}

// Enqueues what goes before the launch. `events` has room for the program's list, and for ours.
static struct wait_list prepare(struct launch *launch, word *events)
{
    const struct command *command = launch->command;
    uint32_t count = command->wait_count;
    if (count)
        memcpy(events, command->wait_list, count * sizeof *events);
    // Only a snapshot has to wait for what the launch waits for.
    const uint32_t first = launch->takes_snapshots ? 0 : count;
    for (unsigned i = 0; i < launch->awaited_count; i++)
        events[count++] = launch->awaited[i]->done;
    const struct wait_list initial = {count - first, count > first ? events + first : NULL};
    struct wait_list after = initial;
    for (unsigned i = 0; i < launch->displaced_count; i++)
        check_read_deferred(launch->displaced[i], false);
    for (unsigned i = 0; i < launch->check_count; i++)
        if (launch->checks[i]->launches == 1)
            check_prepare(launch->checks[i], &after);
    for (unsigned i = 0; i < launch->awaited_count; i++)
        object_drop(launch->awaited[i]);
    return after.events == initial.events ? (struct wait_list){0} : after;
}

static void conclude(const struct launch *launch, struct check *check, word event,
                     bool has_launched)
{
    const struct queue *queue = check->queue;
    const bool is_extended = check->launches > 1;
    const bool is_deferred =
        is_extended ||
        (has_launched && launch->may_defer && check->kind == CHECK_GUARDS && !check->arms &&
         !DRIVER_STATUS(queue_context(queue), clRetainCommandQueue, queue->object.handle));
    if (is_deferred) {
        check_lock();
        check->launches -= !has_launched;
        pending_set_state(check, CHECK_DEFERRED);
        check_unlock();
        return;
    }
    check->has_failed |= !has_launched;
    check->launches = has_launched;
    const struct wait_list after =
        queue->is_in_order ? (struct wait_list){0} : (struct wait_list){1, &event};
    check_read(check, after, launch->must_flush);
}

static word enqueue(struct launch *launch, struct invocation *invocation, word *events)
{
    const struct command *command = launch->command;
    word *list = &invocation->arguments[event_argument(invocation->function) - 2], own_event = 0;
    const word asked[] = {list[0], list[1], list[2]};
    const struct wait_list after = prepare(launch, events);
    if (after.count) {
        events[command->wait_count] = after.events[0];
        list[0] = command->wait_count + 1;
        list[1] = (word)events;
    }
    if (!list[2] && launch->check_count && !command->queue->is_in_order)
        list[2] = (word)&own_event;
    const word result = invocation_proceed(invocation);
    const bool has_launched = !(int32_t)result;
    const word event = has_launched && list[2] ? *(const word *)list[2] : 0;
    memcpy(list, asked, sizeof asked);
    for (unsigned i = 0; i < launch->check_count; i++)
        conclude(launch, launch->checks[i], event, has_launched);
    if (has_launched && own_event)
        DRIVER(queue_context(command->queue), clReleaseEvent, own_event);
    return result;
}

word launch_with_checks(struct invocation *invocation, const struct command *command)
{
    const bool is_well_formed = !command->wait_count == !command->wait_list;
    struct kernel *kernel =
        is_well_formed ? object_hold(TYPE_KERNEL, invocation->arguments[1]) : NULL;
    word *events =
        kernel ? malloc(((size_t)command->wait_count + MAX_AWAITED) * sizeof *events) : NULL;
    struct launch *launch = events ? malloc(sizeof *launch) : NULL;
    word result;
    if (launch) {
        pending_collect(COLLECT_READY);
        invocation_record(invocation, ROLE_PARAMETERS, kernel->parameters);
        launch->command = command;
        launch->kernel = kernel;
        launch->takes_snapshots = false;
        launch->check_count = launch->displaced_count = launch->awaited_count = 0;
        launch->blank = (struct check){
            .queue = command->queue,
            .subject = {.launch_stack = invocation->stack,
                        .kernel = kernel->name,
                        .parameters = kernel->parameters},
            .work_items = work_items(invocation),
            .launches = 1,
            .launch = command->number,
            .behind = command->number,
        };
        check_lock();
        plan_checks(launch);
        check_unlock();
        note_uses(launch, invocation);
        result = enqueue(launch, invocation, events);
    } else {
        result = invocation_proceed(invocation);
        if (!(int32_t)result)
            launch_skip();
    }
    free(launch);
    free(events);
    object_drop(kernel);
    return result;
}

void launch_skip(void)
{
    check_lock();
    verdict_skip(SKIP_UNSEEN_LAUNCH, 1);
    check_unlock();
}
