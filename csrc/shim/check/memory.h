// Buffers, images and SVM blocks under --check: their guard zones, and the commands that use them.
#ifndef CLSHIM_CHECK_MEMORY_H
#define CLSHIM_CHECK_MEMORY_H

#include "check/queues.h"

#include <sys/queue.h>

// The zone before has the first size. The one after is as long as the buffer, within the two.
enum { GUARD_BYTES = 4096, LONGEST_GUARD_BYTES = 32768, MAX_USING_QUEUES = 4 };

// Offsets count from the first byte that the program may use, so the zone before is negative.
struct range {
    int64_t start, end;
};

// A queue's commands on one allocation.
struct use {
    struct queue *queue; // held
    uint64_t latest;
    struct range written; // covers what the unfinished ones may write
};

struct memory {
    struct object object;      // its parent is its context, or the memory that it is a view of
    struct memory *allocation; // itself, unless it is a sub-buffer or an image over other memory
    struct context *context;
    enum checked_object kind;
    struct range range; // in the allocation
    uint64_t flags;     // the program's, with those that it inherits
    uint32_t created_stack;
    uint32_t kernel_arguments; // that name it. They keep the record, but not the object
    uint32_t sub_buffers;
    bool is_released; // by the program, and by every record that held it

    // The rest is for allocations. With guard zones, one of the first two is set.
    word padded_parent;
    char *padded_block;
    void *heap_block; // to be freed: the padded block lies in it
    uint32_t bytes_before, bytes_after;
    uint8_t pattern_shift;
    enum skip_reason why_unguarded;
    uint32_t hidden_offset; // of a buffer over SVM, where a driver counts from the padded start
    bool is_free_deferred;  // the program has freed this SVM block under a pending check

    const struct queue *armed_on; // whose commands will find the zones intact; only compared
    bool must_arm;                // a check has found them changed, or has failed
    LIST_HEAD(, check) checks;    // pending, the newest first
    uint32_t snapshots;           // those among them that compare before with after

    struct use uses[MAX_USING_QUEUES];
    bool has_untracked_uses;
    uint32_t mappings;
    struct range mapped; // covers the open mappings that may be written

    // For finding what the driver never destroys.
    bool awaits_destruction, had_event;
    uint16_t last_function;
    uint32_t last_stack;
    uint64_t last_command, waits_at_release;
    int64_t released_ms;
    LIST_ENTRY(memory) released;
};

static inline bool range_is_empty(struct range range)
{
    return range.start >= range.end;
}

static inline size_t range_bytes(struct range range)
{
    return range_is_empty(range) ? 0 : (size_t)(range.end - range.start);
}

static inline bool has_guards(const struct memory *allocation)
{
    return allocation->bytes_before;
}

// With a page for alignment and records.
static inline int64_t padding_bytes(const struct memory *allocation)
{
    return has_guards(allocation) ? GUARD_BYTES + allocation->bytes_before + allocation->bytes_after
                                  : 0;
}

static inline bool use_is_finished(const struct use *use)
{
    return !use->queue || use->latest <= use->queue->finished;
}

// A record for a new allocation. It takes over a hold on the context, unless it gives NULL.
struct memory *memory_new(struct context *context, const struct invocation *invocation,
                          enum checked_object kind, uint64_t flags, uint64_t size);

// The same for a view, which takes over a hold on its parent.
struct memory *memory_new_view(struct memory *parent, const struct invocation *invocation,
                               enum checked_object kind, uint64_t flags);

// Chooses the zones' sizes and contents, and gives the padded size.
size_t memory_add_guards(struct memory *allocation, uint32_t bytes_before);

// What both zones hold. Each allocation's differs, or copying past two ends would change nothing.
const uint8_t *guard_pattern(const struct memory *allocation);

// The last step of a record's `destroy`.
void memory_retire(struct memory *memory);

// Frees the record, unless something still needs it. This and the next need the lock.
void memory_free_if_unused(struct memory *memory);

// Notes a command's use. `written` is in the allocation, and empty where it only reads.
// It gives a queue that the caller has to drop, or NULL.
struct queue *memory_use(struct memory *memory, const struct command *command,
                         const struct invocation *invocation, struct range written);

// Notes what any command but a launch uses.
void memory_note_command(const struct command *command, const struct invocation *invocation);
void memory_note_mapping(const struct invocation *invocation);

#endif
