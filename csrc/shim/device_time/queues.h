// The queues that --device-time knows, and their commands whose times are still to be read.
#ifndef CLSHIM_DEVICE_TIME_QUEUES_H
#define CLSHIM_DEVICE_TIME_QUEUES_H

#include "hook/instruments.h"

#include <sys/queue.h>

enum { MOST_QUEUE_PROPERTIES = 33 }; // words, with the closing 0

// For our own calls, from the program's loader.
struct event_functions {
    int32_t (*get_info)(word event, uint32_t name, size_t room, void *answer, size_t *written);
    int32_t (*get_time)(word event, uint32_t name, size_t room, void *answer, size_t *written);
    int32_t (*retain)(word event);
    int32_t (*release)(word event);
};

struct unread_command {
    STAILQ_ENTRY(unread_command) next;
    uint64_t id;
    word event; // we hold one reference
};
STAILQ_HEAD(unread_commands, unread_command);

// It outlasts the program's last release while one of its events may live. Only `readers` keep a
// pointer to it outside the lock.
struct timed_queue {
    LIST_ENTRY(timed_queue) in_bucket, among_busy;
    word handle, context;
    struct event_functions driver;
    uint64_t serial;     // tells it from a later queue with the same handle
    uint32_t generation; // of the process that made it
    uint32_t references; // the program's
    uint32_t readers;    // threads that have taken some of `unread`
    bool is_in_order, is_busy, has_given_events;
    bool hides_profiling; // the program did not ask for it

    // The list that the program gave, where the driver got another.
    bool has_other_properties;
    size_t property_bytes;
    uint64_t properties[MOST_QUEUE_PROPERTIES];

    struct unread_commands unread;
    size_t unread_count, read_at_count;
};

// Never hold it across the driver, which may call back.
void timed_queues_lock(void);
void timed_queues_unlock(void);

// True only in a signal handler that has interrupted this thread under the lock.
bool timed_queues_are_locked_here(void);

// These need the lock. The second replaces the record of an earlier queue with the same handle.
struct timed_queue *timed_queue_find(word handle);
void timed_queue_add(struct timed_queue *queue);

// Needs the lock, and must follow any change to `unread`, `readers` or `references`. It may free
// the record.
void timed_queue_update(struct timed_queue *queue);

// Needs the lock. Among the queues with unread commands, the one with the next higher serial.
struct timed_queue *timed_queue_next_busy(uint64_t serial);

// Whether a queue that the program has released has unread commands. Takes no lock.
bool timed_queues_have_orphans(void);

#endif
