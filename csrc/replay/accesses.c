// Turns a call that --check described into the accesses that its command makes.
#include "accesses.h"

enum { CL_MAP_READ = 1, MOST_ACCESSES = 64 };
enum { KERNEL_FLAGS = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY };

struct access_list {
    size_t count;
    struct access items[MOST_ACCESSES];
};

static bool is_sub_buffer(const struct object *object)
{
    return object->function == FN_clCreateSubBuffer;
}

void accesses_note_creation(struct replay *replay, const struct replay_step *step,
                            struct object *object)
{
    uint64_t flags = value_of(step, ROLE_FLAGS) | value_of(step, ROLE_ACCESS_FLAGS);
    if (is_sub_buffer(object) && !(flags & KERNEL_FLAGS))
        flags = OBJECT(step->rows[TYPE_MEM])->memory_flags;
    object->memory_flags =
        flags & (KERNEL_FLAGS | CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS);
    if (value_of(step, ROLE_CHECKED) && !step->rows[TYPE_MEM])
        object->memory_flags |= MEMORY_UNWRITTEN;
}

void accesses_note_deletion(struct replay *replay, uint32_t row)
{
    races_forget(replay, row);
    unwritten_forget(replay, row);
    settings_forget(replay, row);
}

// An image's region counts pixels.
static struct region whole(const struct object *object)
{
    return region_of_bytes(0, object->pixel_bytes ? 1ULL << 63 : object->size);
}

static struct access access_to(const struct replay *replay, const struct replay_step *step,
                               uint32_t row, struct region region, enum access_mode mode)
{
    const struct object *object = OBJECT(row);
    const bool is_part = is_sub_buffer(object) && object->parent;
    region.start += is_part ? object->offset : 0;
    return (struct access){
        .region = region,
        .id = step->command_id,
        .command = step->command,
        .storage = is_part ? object->parent : row,
        .object = row,
        .facts = {.object = object->number,
                  .queue = QUEUE(COMMAND(step->command)->queue)->number,
                  .stack = step->stack,
                  .kernel_name = (uint32_t)OBJECT(step->rows[TYPE_KERNEL])->kernel_name,
                  .parameters = (uint32_t)value_of(step, ROLE_PARAMETERS),
                  .function = step->call->function,
                  .mode = mode},
        .needs_data = mode == ACCESS_READ,
        .may_write = mode != ACCESS_READ,
    };
}

static struct access *add(struct replay *replay, const struct replay_step *step,
                          struct access_list *list, uint32_t row, struct region region,
                          enum access_mode mode)
{
    if (OBJECT(row)->state != STATE_ALIVE || OBJECT(row)->function == FN_clCreatePipe)
        return NULL;
    struct access access = access_to(replay, step, row, region, mode);
    if (list->count == MOST_ACCESSES) {
        unwritten_note_write(replay, &access);
        return NULL;
    }
    list->items[list->count] = access;
    return &list->items[list->count++];
}

struct incident access_incident(const struct replay *replay, const struct replay_step *step,
                                const struct access *access, enum incident_kind kind)
{
    struct incident incident = incident_about(step, kind, OBJECT(access->object));
    incident.name = access->facts.kernel_name;
    incident.index = access->facts.argument;
    incident.hash = access->facts.argument;
    incident.later = access->facts;
    return incident;
}

// A pointer may be one of many into a block, so all that is certain is the byte that it points at.
static void add_argument(struct replay *replay, const struct replay_step *step,
                         struct access_list *list, const struct link *link)
{
    const struct object *object = OBJECT(link->target);
    const uint64_t bit = link->count < 64 ? 1ULL << link->count : 0;
    const bool is_one_way = value_of(step, ROLE_ONE_WAY_PARAMETERS) & bit,
               is_writable = value_of(step, ROLE_WRITABLE_PARAMETERS) & bit,
               is_const = is_one_way && !is_writable;
    enum access_mode mode = is_writable ? ACCESS_MAY_WRITE : ACCESS_READ;
    if (is_const || object->memory_flags & CL_MEM_READ_ONLY)
        mode = ACCESS_READ;
    else if (is_one_way || object->memory_flags & CL_MEM_WRITE_ONLY)
        mode = ACCESS_WRITE;

    struct region region = whole(object);
    if (is_pointer_type(object->type)) {
        const struct setting *setting = setting_of(replay, step->rows[TYPE_KERNEL], link->count);
        if (!setting)
            return;
        region = region_of_bytes(setting->value - object->handle, 1);
    } else if (object->type != TYPE_MEM) {
        return;
    }
    struct access *access = add(replay, step, list, link->target, region, mode);
    if (access) {
        access->facts.argument = (uint32_t)link->count;
        access->needs_data = is_const && !(object->memory_flags & CL_MEM_WRITE_ONLY);
        access->may_write = !is_const;
    }
}

static void add_arguments(struct replay *replay, const struct replay_step *step,
                          struct access_list *list, uint32_t kernel)
{
    for (uint32_t next = OBJECT(kernel)->links; next; next = LINK(next)->next)
        if (LINK(next)->kind == LINK_ARGUMENT && LINK(next)->target)
            add_argument(replay, step, list, LINK(next));
}

// `role` is that of the side's start. `bytes` is the size of all of the transfer.
static struct region region_of_side(const struct replay_step *step, unsigned role, uint64_t bytes)
{
    struct region region = {
        .start = value_of(step, role),
        .width = value_of(step, ROLE_REGION_WIDTH),
        .rows = value_of(step, ROLE_REGION_HEIGHT),
        .row_pitch = value_of(step, role + 1),
        .slice_pitch = value_of(step, role + 2),
    };
    if (!region.row_pitch || !region.slice_pitch || !region.width || !region.rows)
        return region_of_bytes(region.start, bytes);
    const uint64_t pixels = value_of(step, ROLE_PIXELS);
    region.slices = (pixels ? pixels : bytes) / region.width / region.rows;
    region.slices += !region.slices;
    return region;
}

static enum access_mode mode_of_transfer(const struct replay_step *step)
{
    switch (step->call->function) {
    case FN_clEnqueueReadBuffer:
    case FN_clEnqueueReadBufferRect:
    case FN_clEnqueueReadImage:
    case FN_clEnqueueCopyBuffer:
    case FN_clEnqueueCopyBufferRect:
    case FN_clEnqueueCopyImage:
    case FN_clEnqueueCopyImageToBuffer:
    case FN_clEnqueueCopyBufferToImage:
        return ACCESS_READ;
    default:
        return value_of(step, ROLE_ACCESS_FLAGS) == CL_MAP_READ ? ACCESS_READ : ACCESS_WRITE;
    }
}

static void add_pointer(struct replay *replay, const struct replay_step *step,
                        struct access_list *list, uint64_t pointer, enum access_mode mode)
{
    const uint32_t row = pointer ? block_at(replay, pointer) : 0;
    add(replay, step, list, row,
        region_of_bytes(pointer - OBJECT(row)->handle, value_of(step, ROLE_SIZE)), mode);
}

// Gives the pointer that names a mapping.
static uint64_t add_transfer(struct replay *replay, const struct replay_step *step,
                             struct access_list *list, uint64_t bytes)
{
    if (value_of(step, ROLE_DESTINATION)) {
        add_pointer(replay, step, list, value_of(step, ROLE_SOURCE), ACCESS_READ);
        add_pointer(replay, step, list, value_of(step, ROLE_DESTINATION), ACCESS_WRITE);
        return 0;
    }
    unsigned role = ROLE_FIRST_START;
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        const struct operand *operand = &step->operands[i];
        if (operand->role == (ACTION_USE | TYPE_MEM)) {
            add(replay, step, list, row_of(replay, operand->value, TYPE_MEM),
                region_of_side(step, role, bytes),
                role == ROLE_FIRST_START ? mode_of_transfer(step) : ACCESS_WRITE);
            role = ROLE_SECOND_START;
        } else if (operand->role == (ACTION_USE | TYPE_SVM) ||
                   operand->role == (ACTION_USE | TYPE_USM)) {
            add_pointer(replay, step, list, operand->value, mode_of_transfer(step));
            return operand->value;
        }
    }
    return value_of(step, ROLE_POINTER);
}

// Programs map pinned memory for reading, and then fill it by reading another buffer into it.
static void follow_mapping(struct replay *replay, const struct replay_step *step,
                           struct access *access, uint64_t pointer)
{
    access->is_mapping = true;
    if (step->traits & TRAIT_MAPS)
        unwritten_note_write(replay, access);
    if (OBJECT(access->storage)->memory_flags & CL_MEM_SVM_FINE_GRAIN_BUFFER)
        return;
    if (step->traits & TRAIT_UNMAPS && !races_close_mapping(replay, access, pointer))
        return;
    races_check(replay, step, access, 1);
    if (step->traits & TRAIT_MAPS)
        races_open_mapping(replay, access, pointer);
}

// Such as a native kernel, a command that is recorded for later, or a kernel whose creation we did
// not see: it may write all that it names.
static void follow_unknown_use(struct replay *replay, const struct replay_step *step,
                               struct access_list *list)
{
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        const struct operand *operand = &step->operands[i];
        const uint32_t row = row_of(replay, operand->value, operand->role & ~ACTION_MASK);
        if (operand->role == (ACTION_USE | TYPE_MEM))
            add(replay, step, list, row, whole(OBJECT(row)), ACCESS_MAY_WRITE);
        else if (operand->role == (ACTION_USE | TYPE_KERNEL))
            add_arguments(replay, step, list, row);
    }
    for (size_t i = 0; i < list->count; i++)
        unwritten_note_write(replay, &list->items[i]);
}

// What a faulty call was meant to write is not reported again as unwritten.
void accesses_assume_written(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    if (OBJECT(row)->state != STATE_ALIVE)
        return;
    const struct access access = access_to(replay, step, row, whole(OBJECT(row)), ACCESS_MAY_WRITE);
    unwritten_note_write(replay, &access);
}

// A kernel may write through one argument what it then reads through another.
static void check_accesses(struct replay *replay, const struct replay_step *step,
                           const struct access_list *list)
{
    const struct access *const end = list->items + list->count;
    for (const struct access *access = list->items; access < end; access++)
        if (access->may_write && step->traits & TRAIT_LAUNCHES)
            unwritten_note_write(replay, access);
    for (const struct access *access = list->items; access < end; access++) {
        if (access->needs_data)
            unwritten_check(replay, step, access);
        if (access->may_write)
            unwritten_note_write(replay, access);
    }
    races_check(replay, step, list->items, list->count);
}

void accesses_follow_call(struct replay *replay, const struct replay_step *step, uint64_t bytes)
{
    struct access_list list; // too large to clear for each call
    list.count = 0;
    if (!step->succeeded ||
        (step->traits & TRAIT_LAUNCHES && !settings_check_launch(replay, step))) {
        // It has its own finding, and what it leaves unwritten only follows from that.
        follow_unknown_use(replay, step, &list);
        return;
    }
    if (step->traits & TRAIT_SETS_ARGUMENT && step->rows[TYPE_KERNEL]) {
        settings_note(replay, step);
    } else if (step->traits & TRAIT_LAUNCHES) {
        add_arguments(replay, step, &list, step->rows[TYPE_KERNEL]);
        check_accesses(replay, step, &list);
    } else if (step->traits & TRAIT_MOVES) {
        add_transfer(replay, step, &list, bytes);
        check_accesses(replay, step, &list);
    } else if (step->traits & (TRAIT_MAPS | TRAIT_UNMAPS)) {
        const uint64_t pointer = add_transfer(replay, step, &list, bytes);
        if (list.count)
            follow_mapping(replay, step, list.items, pointer);
    } else if (step->call->function != FN_clEnqueueMigrateMemObjects) {
        follow_unknown_use(replay, step, &list);
    }
}
