// Replays one call: first the objects that it names, then what it does to them.
#include "state.h"

static const struct {
    uint16_t traits;
    uint8_t result_type;
} FUNCTIONS[FUNCTION_COUNT] = {
#include "traits.inc"
};

// Gives Python the object's number and reference count.
static void annotate(const struct replay *replay, struct operand *operand, uint32_t row)
{
    operand->object = OBJECT(row)->number;
    operand->references = OBJECT(row)->references;
}

static void use(struct replay *replay, struct replay_step *step, uint32_t row)
{
    if (incident_check_handle(replay, step, row, INCIDENT_USE_AFTER_RELEASE, 0)) {
        object_mark_used(replay, row);
        commands_note_use(replay, step, row, 0);
    }
}

static void retain(struct replay *replay, struct replay_step *step, uint32_t row)
{
    const bool is_allowed = incident_check_handle(replay, step, row, INCIDENT_USE_AFTER_RELEASE, 0);
    if (step->succeeded && OBJECT(row)->state == STATE_ALIVE)
        object_retain(replay, step, row);
    else if (step->succeeded && is_allowed) // an event in its callback: we cannot follow it further
        object_forget(replay, row);
}

static void release(struct replay *replay, struct replay_step *step, uint32_t row)
{
    // A command that frees is recorded when it returns, and the address may be in new use by then.
    if (step->traits & TRAIT_COMMAND && OBJECT(row)->created_ns > step->call->earliest_ns)
        return;
    if (incident_check_handle(replay, step, row, INCIDENT_OVER_RELEASE, 0) && step->succeeded)
        object_release(replay, step, row);
}

// If a query returns a deleted object's handle, the driver has reused it for an unseen object.
static void borrow(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    OBJECT(row)->flags |= OBJECT_BORROWED;
    if (OBJECT(row)->state == STATE_DELETED && !step->has_misuse && OBJECT(row)->type != TYPE_EVENT)
        object_forget(replay, row);
}

// A pointer may lie anywhere in its block, and a later block may cover a freed one's address.
static uint32_t block_used(struct replay *replay, const struct replay_step *step, uint64_t pointer,
                           unsigned type)
{
    const uint32_t covering = block_at(replay, pointer);
    const uint32_t row = covering ? covering : row_of(replay, pointer, type);
    replay->totals.plain_uses += !row && step->succeeded;
    return OBJECT(row)->type == type ? row : 0;
}

static void act_on_object(struct replay *replay, struct replay_step *step, struct operand *operand)
{
    const unsigned type = operand->role & ~ACTION_MASK, action = operand->role & ACTION_MASK;
    const uint32_t row = is_pointer_type(type) && action == ACTION_USE
                             ? block_used(replay, step, operand->value, type)
                             : row_of(replay, operand->value, type);
    if (!row) {
        // Root devices and pointers to plain memory are unknown in any program.
        if (type != TYPE_DEVICE && action != ACTION_BORROW &&
            (!is_pointer_type(type) || action == ACTION_RELEASE))
            incident_unknown_handle(replay, step, type);
        return;
    }
    if (!step->rows[type] && action != ACTION_BORROW)
        step->rows[type] = row;
    if (action == ACTION_USE || action == ACTION_HOLD)
        use(replay, step, row);
    else if (action == ACTION_RETAIN)
        retain(replay, step, row);
    else if (action == ACTION_RELEASE)
        release(replay, step, row);
    else
        borrow(replay, step, row);
    annotate(replay, operand, row);
}

// Only the replay can tell whether an argument as wide as a handle is one. If so, it becomes a use.
static void read_argument(struct replay *replay, struct replay_step *step, struct operand *operand)
{
    uint32_t row = kernel_argument_object(replay, operand->value);
    if (step->traits & TRAIT_KEEPS) {
        const uint32_t kernel = row_of(replay, operand->value, TYPE_KERNEL);
        row = OBJECT(kernel)->references ? kernel : row;
        const uint32_t command_buffer = step->rows[TYPE_COMMAND_BUFFER];
        if (!OBJECT(row)->references)
            return;
        if (step->succeeded && OBJECT(command_buffer)->state == STATE_ALIVE)
            object_hold(replay, command_buffer, row);
    }
    if (row) {
        use(replay, step, row);
        step->argument = row;
        operand->role = ACTION_USE | OBJECT(row)->type;
        annotate(replay, operand, row);
    }
}

static bool was_live(const struct replay_step *step, const struct object *block)
{
    return block->references || block->released_ns > step->call->earliest_ns;
}

// A range that runs past a freed block's end is other memory, which has taken its place.
static uint32_t block_copied(const struct replay *replay, const struct replay_step *step,
                             uint64_t pointer)
{
    const uint32_t row = block_at(replay, pointer);
    const struct object *block = OBJECT(row);
    const uint64_t room = block->size - (pointer - block->handle);
    return was_live(step, block) || value_of(step, ROLE_SIZE) <= room ? row : 0;
}

// Either end of a copy may be plain memory, which malloc may have put where a block once was. But
// one end is nearly always meant to be a block, so a freed one is reported where none is live.
static void read_copy(struct replay *replay, struct replay_step *step)
{
    const uint32_t source = block_copied(replay, step, value_of(step, ROLE_SOURCE));
    const uint32_t destination = block_copied(replay, step, value_of(step, ROLE_DESTINATION));
    const bool has_live_end = (source && was_live(step, OBJECT(source))) ||
                              (destination && was_live(step, OBJECT(destination)));
    replay->totals.plain_copies += !source && !destination && step->succeeded;
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        struct operand *operand = &step->operands[i];
        const uint32_t row = operand->role == ROLE_SOURCE ? source : destination;
        if (!row || (operand->role != ROLE_SOURCE && operand->role != ROLE_DESTINATION))
            continue;
        if (has_live_end && !was_live(step, OBJECT(row))) {
            incident_doubtful_copy(replay, step, row);
        } else {
            use(replay, step, row);
            operand->role = ACTION_USE | OBJECT(row)->type;
            annotate(replay, operand, row);
        }
    }
}

// Returns whether the call creates anything.
static bool read_operands(struct replay *replay, struct replay_step *step)
{
    bool creates = false;
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        struct operand *operand = &step->operands[i];
        const unsigned role = operand->role, action = role & ACTION_MASK;
        if (role == ROLE_ARGUMENT) {
            read_argument(replay, step, operand);
        } else if (role < VALUE_ROLES) {
            step->present |= 1ULL << role;
            step->values[role] = operand->value;
        } else if (action < ACTION_USE || action > ACTION_BORROW ||
                   (role & ~ACTION_MASK) >= TYPE_COUNT) {
            operand->role = ROLE_NONE;
        } else if (action == ACTION_CREATE) {
            creates = true;
        } else {
            act_on_object(replay, step, operand);
        }
    }
    if (step->present & (1U << ROLE_SOURCE | 1U << ROLE_DESTINATION))
        read_copy(replay, step);
    return creates;
}

static void create_objects(struct replay *replay, struct replay_step *step)
{
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        struct operand *operand = &step->operands[i];
        if ((operand->role & ACTION_MASK) != ACTION_CREATE)
            continue;
        const uint32_t row = object_create(replay, step, operand);
        annotate(replay, operand, row);
        if (OBJECT(row)->type == TYPE_MEM)
            failure_keep_properties(replay, step, row);
        if (step->traits & TRAIT_ALLOCATES)
            incident_check_size(replay, step, row);
        if (step->traits & TRAIT_LAUNCHES)
            kernel_note_launch(replay, step, row);
    }
}

static uint64_t requested_bytes(const struct replay *replay, const struct replay_step *step)
{
    const uint64_t pixels = value_of(step, ROLE_PIXELS);
    for (uint32_t i = 0; pixels && i < step->call->operand_count; i++) {
        const struct operand *operand = &step->operands[i];
        const struct object *image = OBJECT(row_of(replay, operand->value, TYPE_MEM));
        if (operand->role == (ACTION_USE | TYPE_MEM) && image->pixel_bytes)
            return pixels * image->pixel_bytes;
    }
    return value_of(step, ROLE_SIZE);
}

static void set_argument(struct replay *replay, const struct replay_step *step)
{
    uint32_t row = step->argument ? step->argument : step->rows[TYPE_SVM];
    row = row ? row : step->rows[TYPE_USM];
    PLACEMENT(OBJECT(row)->placement)->is_argument = true;
    kernel_set_argument(replay, step->rows[TYPE_KERNEL], value_of(step, ROLE_INDEX), row,
                        !OBJECT(row)->references);
}

static void apply_traits(struct replay *replay, const struct replay_step *step, uint64_t bytes)
{
    if (step->traits & TRAIT_SETS_ARGUMENT)
        set_argument(replay, step);
    if (step->traits & TRAIT_LAUNCHES)
        kernel_count_launch(replay, step);
    if (step->traits & TRAIT_MAPS)
        mapping_open(replay, step, bytes);
    if (step->traits & TRAIT_UNMAPS)
        mapping_close(replay, step);
    if (step->traits & TRAIT_SPECIALIZES)
        OBJECT(step->rows[TYPE_PROGRAM])->source_hash = 0;
    if (step->traits & TRAIT_BUILDS)
        replay->totals.builds++;
}

void replay_call(struct replay *replay, const struct call *call, struct operand *operands)
{
    const bool is_known = call->function < FUNCTION_COUNT, in_flight = call->flags & CALL_IN_FLIGHT;
    struct replay_step step; // `values` is too large to clear for each call
    memset(&step, 0, offsetof(struct replay_step, values));
    step.call = call;
    step.operands = operands;
    step.traits = is_known ? FUNCTIONS[call->function].traits : 0;
    step.allocated_type = is_known ? FUNCTIONS[call->function].result_type : TYPE_COUNT;
    step.stack = call->stack < replay->vectors[TABLE_STACKS].count ? call->stack : 0;
    step.end_ns = call->start_ns + (call->duration_ns > 0 ? call->duration_ns : 0);
    step.succeeded = !call->status && !in_flight;

    if (!in_flight)
        timeline_advance(replay, &step);
    replay->totals.commands += step.succeeded && step.traits & TRAIT_COMMAND;
    const bool creates = read_operands(replay, &step);
    if (step.traits & TRAIT_LAUNCHES)
        kernel_use_arguments(replay, &step);
    const uint64_t bytes = requested_bytes(replay, &step);
    if (!in_flight) {
        tally_call(replay, &step, bytes);
        if (step.traits && step.succeeded)
            apply_traits(replay, &step, bytes);
        if (step.rows[TYPE_QUEUE] || step.rows[TYPE_EVENT] || step.traits & TRAIT_COMMAND ||
            step.has_unknown_handle)
            commands_follow_call(replay, &step, bytes);
        if ((value_of(&step, ROLE_CHECKED) && step.traits & (TRAIT_SETS_ARGUMENT | TRAIT_KEEPS)) ||
            (!step.succeeded && step.traits & (TRAIT_SETS_ARGUMENT | TRAIT_COMMAND)))
            accesses_follow_call(replay, &step, bytes);
        if (step.present & (1ULL << ROLE_TIMED_COMMAND | 1ULL << ROLE_TIMES_OF))
            device_times_follow_call(replay, &step, bytes);
        incident_check_outcome(replay, &step);
        if (creates)
            create_objects(replay, &step);
        replay->totals.calls++;
    }
    if (replay->describes_calls)
        call_details_add(replay, &step, bytes);
}
