// Reference counts, lifetimes and retention. Only the program's own references are counted; an
// object that another keeps alive, as a sub-buffer does its buffer, has `holders` instead.
#include "state.h"

enum { MOST_REMEMBERED = 1 << 18, LONGEST_HISTORY = 64, ALWAYS_LOGGED = 24, MOST_LOGGED = 1 << 15 };

uint32_t object_take_row(struct replay *replay)
{
    return take_row(&replay->vectors[TABLE_OBJECTS], VECTOR(FREE_OBJECTS), sizeof(struct object));
}

void object_free_row(struct replay *replay, uint32_t row)
{
    OBJECT(row)->state = STATE_UNUSED;
    OBJECT(row)->references = 0;
    push_row(VECTOR(FREE_OBJECTS), row);
}

struct link *link_add(struct replay *replay, uint32_t owner, enum link_kind kind, uint32_t target)
{
    const uint32_t row =
        take_row(&replay->vectors[TABLE_LINKS], VECTOR(FREE_LINKS), sizeof(struct link));
    *LINK(row) =
        (struct link){.next = OBJECT(owner)->links, .owner = owner, .target = target, .kind = kind};
    OBJECT(owner)->links = row;
    return LINK(row);
}

static void free_if_unneeded(struct replay *replay, uint32_t row)
{
    const struct object *object = OBJECT(row);
    if (object->state == STATE_DELETED && object->flags & OBJECT_UNLISTED && !object->pins) {
        replay->remembered--;
        if (is_pointer_type(object->type))
            block_remove(replay, row);
        object_free_row(replay, row);
    }
}

void object_unpin(struct replay *replay, uint32_t row)
{
    OBJECT(row)->pins--;
    free_if_unneeded(replay, row);
}

void object_forget(struct replay *replay, uint32_t row)
{
    struct object *object = OBJECT(row);
    if (!(object->flags & OBJECT_UNLISTED))
        map_remove(MAP(HANDLES), object->handle, object->type);
    object->flags |= OBJECT_UNLISTED;
    free_if_unneeded(replay, row);
}

// A deleted object keeps its row until its handle is reused. This bounds the rest.
static void forget_deleted(struct replay *replay)
{
    const size_t rows = replay->vectors[TABLE_OBJECTS].count;
    if (replay->remembered > MOST_REMEMBERED && replay->remembered > rows / 4 * 3)
        for (uint32_t row = 1; row < rows; row++)
            if (OBJECT(row)->state == STATE_DELETED)
                object_forget(replay, row);
}

static int64_t own_bytes(const struct object *object)
{
    return object->flags & OBJECT_ALIAS ? 0 : plausible_size(object->size);
}

void object_hold(struct replay *replay, uint32_t holder, uint32_t held)
{
    if (OBJECT(held)->state != STATE_ALIVE || held == holder)
        return;
    OBJECT(held)->holders++;
    if (OBJECT(holder)->parent)
        link_add(replay, holder, LINK_HOLDS, held);
    else
        OBJECT(holder)->parent = held;
}

static void delete_unheld(struct replay *replay, uint32_t row);

static void drop_links(struct replay *replay, uint32_t row)
{
    for (uint32_t next = OBJECT(row)->links; next;) {
        const struct link link = *LINK(next);
        LINK(next)->kind = LINK_UNUSED;
        push_row(VECTOR(FREE_LINKS), next);
        next = link.next;
        if (link.kind == LINK_ARGUMENT && link.target) {
            object_unpin(replay, link.target);
        } else if (link.kind == LINK_HOLDS) {
            OBJECT(link.target)->holders--;
            delete_unheld(replay, link.target);
        }
    }
    OBJECT(row)->links = 0;
}

static void delete_unheld(struct replay *replay, uint32_t row)
{
    while (row && !OBJECT(row)->references && !OBJECT(row)->holders) {
        struct object *object = OBJECT(row);
        const uint32_t parent = object->parent;
        object->state = STATE_DELETED;
        replay->remembered++;
        if (own_bytes(object)) {
            origin_change(replay, object->charged_origin, 0, -own_bytes(object));
            placement_change(replay, object->placement, -own_bytes(object));
            if (object->storage)
                storage_note_deletion(replay, object->storage);
        }
        object->storage = 0;
        if (object->type == TYPE_MEM && object->command)
            backlog_add(replay, row);
        if (object->accesses || object->memory_flags || object->type == TYPE_KERNEL)
            accesses_note_deletion(replay, row);
        if (object->flags & OBJECT_LOGGED)
            *PUSH(object, TABLE_DELETED) = *object;
        object->parent = 0;
        drop_links(replay, row);
        free_if_unneeded(replay, row);
        row = parent;
        OBJECT(row)->holders -= row != 0;
    }
}

// Counts retains and releases by stack. Past LONGEST_HISTORY stacks, the rest count under stack 0.
static void add_to_history(struct replay *replay, uint32_t row, enum link_kind kind, uint32_t stack)
{
    unsigned length = 0;
    struct link *others = NULL;
    for (uint32_t next = OBJECT(row)->links; next; next = LINK(next)->next) {
        struct link *link = LINK(next);
        if (link->kind == kind && link->target == stack) {
            link->count++;
            return;
        }
        others = link->kind == kind && !link->target ? link : others;
        length += link->kind == kind;
    }
    if (length >= LONGEST_HISTORY && others)
        others->count++;
    else
        link_add(replay, row, kind, length < LONGEST_HISTORY ? stack : 0)->count = 1;
}

// Released storage that an alias keeps alive is charged to the call site of its latest alias.
static void pass_bytes_to_alias(struct replay *replay, struct object *object)
{
    if (object->alias_origin && own_bytes(object)) {
        origin_change(replay, object->charged_origin, 0, -own_bytes(object));
        object->charged_origin = object->alias_origin;
        origin_change(replay, object->alias_origin, 0, own_bytes(object));
    }
}

static void drop_last_reference(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    struct object *object = OBJECT(row);
    object->references = 0;
    object->released_ns = step->call->start_ns;
    object->released_stack = step->stack;
    origin_change(replay, object->origin, -1, 0);
    if (object->type != TYPE_MEM)
        commands_note_last_release(replay, step, row);
    if (object->holders)
        pass_bytes_to_alias(replay, object);
    delete_unheld(replay, row);
}

void object_release(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    replay->totals.released[OBJECT(row)->type]++;
    if (OBJECT(row)->references == 1) {
        churn_note_release(replay, step, OBJECT(row));
        drop_last_reference(replay, step, row);
    } else {
        OBJECT(row)->references--;
        add_to_history(replay, row, LINK_RELEASED, step->stack);
    }
}

void object_retain(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    struct object *object = OBJECT(row);
    replay->totals.retained[object->type]++;
    if (!object->references++) {
        add_to_history(replay, row, LINK_RELEASED, object->released_stack);
        object->released_ns = -1;
        origin_change(replay, object->origin, 1, 0);
    }
    add_to_history(replay, row, LINK_RETAINED, step->stack);
}

// An object is revisited when it is used after two younger ones of its series were created.
void object_mark_used(struct replay *replay, uint32_t row)
{
    struct object *object = OBJECT(row);
    struct series *series = SERIES(ORIGIN(object->origin)->series);
    if ((uint32_t)series->created - object->ordinal >= 2) {
        series->revisited += !(object->flags & OBJECT_REVISITED);
        object->flags |= OBJECT_REVISITED;
        ORIGIN(object->origin)->last_revisit_call = replay->totals.calls;
    }
}

uint32_t object_context(const struct replay *replay, const struct replay_step *step)
{
    for (unsigned type = 0; type < TYPE_COUNT; type++)
        for (uint32_t row = step->rows[type]; row; row = OBJECT(row)->parent)
            if (OBJECT(row)->type == TYPE_CONTEXT)
                return row;
    return 0;
}

// The name that follows it in a list of new kernels, or else the call's.
static uint64_t kernel_name(const struct replay *replay, const struct replay_step *step,
                            const struct operand *operand)
{
    if (step->traits & TRAIT_CLONES)
        return OBJECT(step->rows[TYPE_KERNEL])->kernel_name;
    if (operand + 1 < step->operands + step->call->operand_count && operand[1].role == ROLE_NAME)
        return operand[1].value;
    return value_of(step, ROLE_NAME);
}

static void read_properties(struct replay *replay, const struct replay_step *step,
                            const struct operand *operand, struct object *object)
{
    if (object->type == TYPE_MEM || is_pointer_type(object->type)) {
        object->size = value_of(step, ROLE_SIZE);
        object->offset = value_of(step, ROLE_OFFSET);
        object->pixel_bytes = value_of(step, ROLE_PIXEL_BYTES);
        object->flags |= value_of(step, ROLE_HOST_POINTER) ? OBJECT_ON_HOST : 0;
        object->is_unrestricted = lifts_size_limit(step);
        accesses_note_creation(replay, step, object);
    } else if (object->type == TYPE_EVENT || object->type == TYPE_QUEUE) {
        commands_note_creation(replay, step, object);
    } else if (object->type == TYPE_CONTEXT) {
        object->devices = value_of(step, ROLE_DEVICES);
    } else if (object->type == TYPE_PROGRAM) {
        object->source_hash = value_of(step, ROLE_HASH);
    } else if (object->type == TYPE_KERNEL) {
        object->kernel_name = kernel_name(replay, step, operand);
    }
}

// The SVM or USM block that a buffer is made over.
static uint32_t block_under(const struct replay *replay, uint64_t host_pointer)
{
    const uint32_t row = host_pointer ? block_at(replay, host_pointer) : 0;
    return OBJECT(row)->references ? row : 0;
}

static void hold_parents(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    struct object *object = OBJECT(row);
    // An alias's parent is its storage, so that comes first.
    const uint32_t block = block_under(replay, value_of(step, ROLE_HOST_POINTER));
    if (object->type == TYPE_MEM && (block || step->rows[TYPE_MEM])) {
        const uint32_t storage = block ? block : step->rows[TYPE_MEM];
        object_hold(replay, row, storage);
        OBJECT(storage)->alias_origin = object->origin;
        object->storage = OBJECT(storage)->storage;
    }
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        const struct operand *operand = &step->operands[i];
        if (operand->role == (ACTION_HOLD | TYPE_MEM) || block)
            object->flags |= OBJECT_ALIAS;
        if ((operand->role & ACTION_MASK) == ACTION_HOLD && operand->object &&
            operand->role != (ACTION_HOLD | TYPE_MEM))
            object_hold(replay, row, row_of(replay, operand->value, operand->role & ~ACTION_MASK));
    }
    if (step->traits & TRAIT_CLONES && step->rows[TYPE_KERNEL]) {
        object_hold(replay, row, OBJECT(step->rows[TYPE_KERNEL])->parent);
        kernel_copy_arguments(replay, step->rows[TYPE_KERNEL], row);
    }
}

// Enough of each series to draw its lifetimes, spread over the run.
static bool is_worth_logging(const struct replay *replay, struct series *series)
{
    const size_t logged = replay->vectors[TABLE_DELETED].count;
    const int64_t now = replay->totals.now_ns;
    if (logged >= MOST_LOGGED)
        return false;
    if (series->created > ALWAYS_LOGGED && now - series->logged_ns < (now - series->first_ns) / 24)
        return false;
    series->logged_ns = now;
    return true;
}

uint32_t object_create(struct replay *replay, const struct replay_step *step,
                       const struct operand *operand)
{
    const uint8_t type = operand->role & ~ACTION_MASK;
    const uint32_t earlier = row_of(replay, operand->value, type);
    if (type == TYPE_QUEUE && OBJECT(earlier)->references) { // the device's default queue, again
        object_retain(replay, step, earlier);
        return earlier;
    }
    if (OBJECT(earlier)->references) // the driver has freed it, through a release that we missed
        drop_last_reference(replay, step, earlier);

    const uint32_t origin = origin_for(replay, type, step->stack, 0, step->call->function);
    const uint32_t row = object_take_row(replay);
    struct object *object = OBJECT(row);
    *object = (struct object){
        .handle = operand->value,
        .number = ++replay->totals.created[type],
        .created_call = step->call->index,
        .created_ns = step->end_ns,
        .released_ns = -1,
        .created_stack = step->stack,
        .references = 1,
        .origin = origin,
        .charged_origin = origin,
        .function = step->call->function,
        .type = type,
        .state = STATE_ALIVE,
    };
    read_properties(replay, step, operand, object);
    hold_parents(replay, step, row);
    map_set(MAP(HANDLES), operand->value, type, row);
    if (is_pointer_type(type))
        block_add(replay, row);
    if (own_bytes(object)) {
        placement_add(replay, step, object, own_bytes(object));
        storage_note_allocation(replay, step, row, own_bytes(object));
    }
    if (earlier) {
        OBJECT(earlier)->flags |= OBJECT_UNLISTED;
        free_if_unneeded(replay, earlier);
    }

    const bool is_first_of_call =
        !ORIGIN(origin)->created || ORIGIN(origin)->last_call != replay->totals.calls;
    churn_note_creation(replay, step, object, is_first_of_call);
    struct series *series = origin_count_creation(replay, origin, (uint64_t)own_bytes(object));
    object->ordinal = (uint32_t)series->created;
    if (replay->logs_every_object || is_worth_logging(replay, series))
        object->flags |= OBJECT_LOGGED;
    origin_change(replay, origin, 1, own_bytes(object));
    forget_deleted(replay);
    return row;
}
