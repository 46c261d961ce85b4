// Commands and mappings may change the memory. So it is hashed when they have all surely finished,
// and compared when the next command is enqueued.
#include "host_pointer/backed.h"

#include "host_pointer/faults.h"
#include "host_pointer/watched.h"

enum { MOST_BACKED = 2048 };

struct backed {
    word handle; // 0 after the last release
    struct region region;
    struct scope scope;
    uint64_t hash;                // 0 unless it is idle
    struct backed_command latest; // its position's queue is 0 if several may be using it
    uint32_t created_stack, freed_stack;
    uint32_t enqueuing;
    int mappings;
    bool is_watched, is_idle;
    bool is_out_of_scope; // so each command is counted as it is enqueued
    bool is_shared;       // something that we cannot follow may change the memory
};

static struct backed all_backed[MOST_BACKED];
static uint32_t count;

// Goes backwards, so that the last may take the place of the one in hand.
static struct backed *before(struct backed *backed)
{
    return backed == all_backed ? NULL : backed - 1;
}

#define FOR_EACH_BACKED                                                                            \
    for (struct backed *backed = before(all_backed + count); backed; backed = before(backed))

static struct backed *find(word handle)
{
    FOR_EACH_BACKED
        if (handle && backed->handle == handle)
            return backed;
    return NULL;
}

static void report(const struct backed *backed, const struct backed_command *command,
                   enum host_fault fault, uint32_t stack)
{
    fault_add((struct host_pointer_note){
        .fault = fault,
        .function = command->function,
        .command_stack = command->stack,
        .other_stack = stack,
        .created_stack = backed->created_stack,
        .bytes = region_bytes(&backed->region),
    });
}

static void stop_watching(struct backed *backed)
{
    if (backed->is_watched)
        unwatch(&backed->region);
    backed->is_watched = false;
}

static void drop_if_unused(struct backed *backed)
{
    if (!backed->handle && !backed->latest.ticket) {
        stop_watching(backed);
        *backed = all_backed[--count];
    }
}

static void become_idle(struct backed *backed)
{
    backed->is_idle = true;
    const bool can_compare = backed->is_watched && backed->handle && !backed->is_shared;
    backed->hash = can_compare ? region_hash(&backed->region) : 0;
}

bool backed_add(word handle, const struct region *region, struct scope scope, uint32_t stack,
                bool is_shared)
{
    is_shared |= backed_overlap(region);
    backed_expect_change(region, 0);
    if (count == MOST_BACKED)
        return false;
    struct backed *backed = &all_backed[count++];
    *backed = (struct backed){
        handle, *region, scope, .created_stack = stack, .is_watched = true, .is_shared = is_shared};
    watch(region);
    become_idle(backed);
    return true;
}

void backed_release(word handle)
{
    struct backed *backed = find(handle);
    if (backed) {
        backed->handle = 0;
        drop_if_unused(backed);
    }
}

bool backed_overlap(const struct region *region)
{
    FOR_EACH_BACKED
        if (backed->is_watched && regions_may_overlap(&backed->region, region))
            return true;
    return false;
}

void backed_begin_use(const struct backed_use *use, const struct backed_command *command)
{
    struct backed *backed = find(use->handle);
    if (!backed)
        return;
    const uint64_t hash = backed->hash && use->reads_contents ? region_hash(&backed->region) : 0;
    enum host_fault fault = HOST_NO_FAULT;
    if (backed->freed_stack)
        fault = HOST_FREED;
    else if (backed->is_out_of_scope || scope_has_ended(&backed->scope))
        fault = HOST_OUT_OF_SCOPE;
    else if (hash && hash != backed->hash)
        fault = fault_of_change(&backed->region, &backed->scope);
    if (fault)
        report(backed, command, fault, backed->freed_stack);
    backed->is_out_of_scope = fault == HOST_OUT_OF_SCOPE;
    backed->hash = 0;
    backed->enqueuing++;
}

void backed_end_use(const struct backed_use *use, const struct backed_command *command)
{
    struct backed *backed = find(use->handle);
    if (!backed || !backed->enqueuing)
        return;
    backed->enqueuing--;
    if (!command->ticket)
        return;
    const bool has_one_queue =
        backed->is_idle || backed->latest.position.queue == command->position.queue;
    backed->latest = *command;
    backed->latest.position.queue = has_one_queue ? command->position.queue : 0;
    backed->is_idle = false;
    backed->mappings += use->mappings;
}

void backed_expect_change(const struct region *region, word handle)
{
    FOR_EACH_BACKED {
        const bool is_own = handle && backed->handle == handle;
        if (!region || (!is_own && regions_may_overlap(&backed->region, region))) {
            backed->is_shared = true;
            backed->hash = 0;
        }
    }
}

void backed_after_wait(struct position waited, uint32_t stack)
{
    FOR_EACH_BACKED {
        if (backed->latest.ticket && !order_is_pending(backed->latest.ticket)) {
            if (backed->is_watched && !backed->is_out_of_scope && scope_has_ended(&backed->scope))
                report(backed, &backed->latest, HOST_OUT_OF_SCOPE, stack);
            backed->latest.ticket = 0;
        }
        if (!backed->is_idle && !backed->enqueuing && !backed->mappings &&
            has_surely_finished(backed->latest.position, waited))
            become_idle(backed);
        drop_if_unused(backed);
    }
}

bool backed_need(const struct block *block)
{
    FOR_EACH_BACKED
        if (backed->is_watched && block_holds(block, &backed->region))
            return true;
    return false;
}

void backed_freed(const struct block *block, uint32_t stack)
{
    FOR_EACH_BACKED {
        if (!backed->is_watched || !block_holds(block, &backed->region))
            continue;
        if (stack && backed->latest.ticket)
            report(backed, &backed->latest, HOST_FREED, stack);
        backed->freed_stack = stack;
        backed->hash = 0;
        stop_watching(backed);
    }
}

void backed_forget(void)
{
    count = 0;
}
