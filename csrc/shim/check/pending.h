// Checks in flight: our commands around a launch, until their results have been judged.
#ifndef CLSHIM_CHECK_PENDING_H
#define CLSHIM_CHECK_PENDING_H

#include "check/memory.h"

enum check_kind {
    CHECK_GUARDS,     // an allocation's guard zones, against their pattern
    CHECK_NEIGHBOURS, // the bytes around a sub-buffer, against a snapshot from before the launch
    CHECK_CONTENTS,   // a read-only buffer, likewise
};

enum check_state {
    CHECK_CLAIMED,  // a thread is enqueuing its commands
    CHECK_DEFERRED, // its reads can wait, and then cover further launches from the same line
    CHECK_ENQUEUED,
};

enum { ZONE_BEFORE, ZONE_AFTER, ZONE_COUNT };

struct zone {
    struct range read;
    struct range judged; // without the bytes that something else may have written
    uint64_t rival;      // the distance to the next argument that the kernel may write, or 0
};

struct check {
    struct object object; // its parent is the memory that the argument names
    struct queue *queue;  // held
    enum check_kind kind;
    enum check_state state;
    struct fault_subject subject;
    uint64_t work_items;
    uint32_t launches;
    uint64_t launch, behind; // the commands that it checks, and that its reads follow
    struct zone zones[ZONE_COUNT];
    uint8_t *data; // the zones after the launch, and then any snapshot
    word done;     // the event of its latest command, or 0
    // All of them are kept: PoCL 3 crashes where a command fails whose event has been released.
    word events[2 * ZONE_COUNT];
    uint32_t event_count;

    bool arms;         // it writes the pattern before the launch
    bool is_contended; // a launch on another queue may write the same zones meanwhile
    bool has_failed;
    bool is_flushed, has_launch_finished, is_collecting, was_awaited;
    TAILQ_ENTRY(check) in_order;
    LIST_ENTRY(check) of_allocation;
};

static inline struct memory *check_memory(const struct check *check)
{
    return (struct memory *)check->object.parent;
}

static inline size_t check_bytes(const struct check *check)
{
    return range_bytes(check->zones[ZONE_BEFORE].read) + range_bytes(check->zones[ZONE_AFTER].read);
}

// What our next command has to wait for.
struct wait_list {
    uint32_t count;
    const word *events;
};

// These need the lock. The first copies a plan, and gives NULL where too much is pending.
struct check *pending_add(const struct check *plan);
bool pending_is_crowded(void);
void pending_set_state(struct check *check, enum check_state state);
void pending_mark_finished(uint64_t command);
void check_exclude(struct check *check, struct range written);

// Keeps the snapshots of earlier launches from blaming them for what this command writes.
void pending_exclude(struct memory *allocation, const struct command *command,
                     struct range written);

// These enqueue a claimed check's commands. The first leaves in `after` what follows them.
void check_prepare(struct check *check, struct wait_list *after);
void check_read(struct check *check, struct wait_list after, bool must_flush);
void check_read_deferred(struct check *check, bool may_block);

// Enqueues all deferred reads. Those on `awaited` may block, as the program is about to anyway.
void pending_read_deferred(const struct queue *awaited);

// Drivers differ in which commands a failed user event takes along, so no result can be trusted.
void pending_cancel(struct context *context);

enum collection {
    COLLECT_READY, // the oldest results, as far as they have arrived
    COLLECT_DUE,   // all of those, and those that directly follow a finished launch
    COLLECT_ALL,   // the last chance: it gives the others a moment too
};
void pending_collect(enum collection collection);

// An address in the loader that collecting would call. NULL if nothing is pending.
void *pending_driver_function(void);

void pending_count_unfinished(void);
void pending_abandon(void);

#endif
