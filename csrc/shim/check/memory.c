#include "check/memory.h"

#include "check/constants.h"
#include "check/pending.h"
#include "check/svm.h"
#include "check/undestroyed.h"
#include "check/verdicts.h"

#include <pthread.h>

// As floating-point numbers these bytes are tiny and finite, so adding to one changes it, and a
// kernel that reads a zone gets no NaN. They are rare in integers and in text.
enum { PATTERN_FIRST_BYTE = 0x81, PATTERN_PERIOD = 43 };

static uint8_t pattern[LONGEST_GUARD_BYTES + PATTERN_PERIOD];

static void make_pattern(void)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = PATTERN_FIRST_BYTE + i % PATTERN_PERIOD;
}

const uint8_t *guard_pattern(const struct memory *allocation)
{
    return pattern + allocation->pattern_shift;
}

size_t memory_add_guards(struct memory *allocation, uint32_t bytes_before)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint32_t allocations;
    pthread_once(&once, make_pattern);
    const size_t size = range_bytes(allocation->range);
    allocation->pattern_shift = allocations++ % PATTERN_PERIOD;
    allocation->bytes_before = bytes_before;
    allocation->bytes_after = smaller(larger(size, GUARD_BYTES), LONGEST_GUARD_BYTES);
    return bytes_before + size + allocation->bytes_after;
}

struct memory *memory_new(struct context *context, const struct invocation *invocation,
                          enum checked_object kind, uint64_t flags, uint64_t size)
{
    struct memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return NULL;
    memory->object = (struct object){.type = TYPE_MEM, .parent = &context->object};
    memory->allocation = memory;
    memory->context = context;
    memory->kind = kind;
    memory->range.end = (int64_t)size;
    memory->flags = flags;
    memory->created_stack = invocation->stack;
    memory->why_unguarded = kind == CHECKED_IMAGE         ? SKIP_IMAGE
                            : flags & CL_MEM_USE_HOST_PTR ? SKIP_HOST_MEMORY
                                                          : SKIP_NO_GUARDS;
    return memory;
}

struct memory *memory_new_view(struct memory *parent, const struct invocation *invocation,
                               enum checked_object kind, uint64_t flags)
{
    static const uint64_t INHERITED[] = {DEVICE_ACCESS_FLAGS, HOST_MEMORY_FLAGS, HOST_ACCESS_FLAGS};
    for (size_t i = 0; i < sizeof INHERITED / sizeof *INHERITED; i++)
        flags |= flags & INHERITED[i] ? 0 : parent->flags & INHERITED[i];
    struct memory *view = memory_new(parent->context, invocation, kind, flags, 0);
    if (view) {
        view->object.parent = &parent->object;
        view->allocation = parent->allocation;
        view->range = parent->range;
    }
    return view;
}

void memory_free_if_unused(struct memory *memory)
{
    if (!memory->is_released || memory->awaits_destruction)
        return;
    free(memory->heap_block);
    memory->heap_block = NULL;
    if (!memory->kernel_arguments)
        free(memory);
}

void memory_retire(struct memory *memory)
{
    struct queue *queues[MAX_USING_QUEUES];
    check_lock();
    for (size_t i = 0; i < MAX_USING_QUEUES; i++) {
        // Whether an unfinished command is what holds it can only be told later.
        const bool is_kept = memory->awaits_destruction && !use_is_finished(&memory->uses[i]);
        queues[i] = is_kept ? NULL : memory->uses[i].queue;
        if (!is_kept)
            memory->uses[i].queue = NULL;
    }
    memory->is_released = true;
    verdict_count_overhead(-padding_bytes(memory));
    if (memory->awaits_destruction)
        undestroyed_add(memory);
    memory_free_if_unused(memory);
    check_unlock();
    for (size_t i = 0; i < MAX_USING_QUEUES; i++)
        object_drop(queues[i]);
}

static struct range covering(struct range left, struct range right)
{
    if (range_is_empty(left) || range_is_empty(right))
        return range_is_empty(left) ? right : left;
    return (struct range){left.start < right.start ? left.start : right.start,
                          left.end > right.end ? left.end : right.end};
}

static struct use *use_for(struct memory *allocation, const struct queue *queue)
{
    struct use *spare = NULL;
    for (struct use *use = allocation->uses; use < allocation->uses + MAX_USING_QUEUES; use++) {
        if (use->queue == queue)
            return use;
        if (!spare && use_is_finished(use))
            spare = use;
    }
    return spare;
}

struct queue *memory_use(struct memory *memory, const struct command *command,
                         const struct invocation *invocation, struct range written)
{
    struct memory *allocation = memory->allocation;
    const unsigned event = event_argument(invocation->function);
    if (invocation->number != FN_clEnqueueUnmapMemObject) { // its map says more
        allocation->last_function = (uint16_t)invocation->number;
        allocation->last_stack = invocation->stack;
    }
    allocation->last_command = command->number;
    allocation->had_event |= event && invocation->arguments[event];
    pending_exclude(allocation, command, written);
    if (command_escapes_bounds(invocation))
        allocation->armed_on = NULL;

    struct use *use = use_for(allocation, command->queue);
    allocation->has_untracked_uses |= !use;
    if (!use)
        return NULL;
    struct queue *replaced = use->queue;
    use->written = use_is_finished(use) ? written : covering(use->written, written);
    use->latest = command->number;
    if (replaced == command->queue)
        return NULL;
    use->queue = command->queue;
    use->queue->object.holds++;
    return replaced;
}

// `offset` and `size` are in the object, and not yet validated.
static struct range part_of(const struct memory *memory, uint64_t offset, uint64_t size)
{
    const uint64_t bytes = range_bytes(memory->range);
    if (offset > bytes || size > bytes - offset)
        return memory->range;
    const int64_t start = memory->range.start + (int64_t)offset;
    return (struct range){start, start + (int64_t)size};
}

// What a command may write through one of its arguments. Where in doubt, the whole object.
static struct range written_by(const struct invocation *invocation, unsigned argument,
                               const struct memory *memory)
{
    const word *arguments = invocation->arguments;
    const struct range nothing = {0, 0};
    switch (invocation->number) {
    case FN_clEnqueueReadBuffer:
    case FN_clEnqueueReadBufferRect:
    case FN_clEnqueueReadImage:
        return nothing;
    case FN_clEnqueueWriteBuffer:
        return part_of(memory, arguments[3], arguments[4]);
    case FN_clEnqueueFillBuffer:
        return part_of(memory, arguments[4], arguments[5]);
    case FN_clEnqueueCopyBuffer:
        return argument == 1 ? nothing : part_of(memory, arguments[4], arguments[5]);
    case FN_clEnqueueCopyBufferRect:
    case FN_clEnqueueCopyBufferToImage:
        return argument == 1 ? nothing : memory->range;
    case FN_clEnqueueMapBuffer:
        return arguments[3] == CL_MAP_READ ? nothing : part_of(memory, arguments[4], arguments[5]);
    case FN_clEnqueueUnmapMemObject:
        return memory->allocation->mapped;
    default:
        return memory->range;
    }
}

static struct memory *memory_named(uint8_t role, word value)
{
    if (role == (ACTION_USE | TYPE_MEM))
        return object_find(TYPE_MEM, value);
    const bool is_pointer = role == (ACTION_USE | TYPE_SVM) || role == ROLE_DESTINATION;
    return is_pointer ? svm_block_at(value) : NULL;
}

void memory_note_command(const struct command *command, const struct invocation *invocation)
{
    const word *arguments = invocation->arguments;
    for (const struct operand_rule *rule = invocation->function->entered; rule->reading; rule++) {
        const bool is_list = rule->reading == READ_LIST;
        const word *values =
            is_list ? (const word *)arguments[rule->argument] : &arguments[rule->argument];
        if (rule->role != (ACTION_USE | TYPE_MEM) && rule->role != (ACTION_USE | TYPE_SVM) &&
            rule->role != ROLE_DESTINATION)
            continue;
        for (uint32_t i = 0; values && i < (is_list ? (uint32_t)arguments[rule->related] : 1);
             i++) {
            check_lock();
            struct memory *memory = memory_named(rule->role, values[i]);
            struct queue *replaced =
                memory ? memory_use(memory, command, invocation,
                                    written_by(invocation, rule->argument, memory))
                       : NULL;
            check_unlock();
            object_drop(replaced);
        }
    }
}

void memory_note_mapping(const struct invocation *invocation)
{
    const bool is_svm = invocation->number == FN_clEnqueueSVMMap;
    check_lock();
    const struct memory *memory = invocation->number == FN_clEnqueueSVMUnmap
                                      ? svm_block_at(invocation->arguments[1])
                                  : is_svm ? svm_block_at(invocation->arguments[3])
                                           : object_find(TYPE_MEM, invocation->arguments[1]);
    struct memory *allocation = memory ? memory->allocation : NULL;
    if (allocation && function_has_trait(invocation->number, TRAIT_MAPS)) {
        allocation->mappings++;
        allocation->mapped = covering(allocation->mapped, written_by(invocation, 1, memory));
    } else if (allocation && allocation->mappings) {
        allocation->mappings--;
        if (!allocation->mappings)
            allocation->mapped = (struct range){0, 0};
    }
    check_unlock();
}
