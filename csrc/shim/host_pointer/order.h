// Which commands the program may know to have finished, from the order that it asked for and the
// waits that it made. The driver is never asked, so the answer does not depend on luck.
//
// A command that needs host memory gets a ticket, and tickets take turns in a few lanes. A clock
// holds the latest ticket in each lane that some command follows. Whatever does not fit or is not
// known counts as followed: that can hide a fault, but never invent one.
//
// All of this needs the listener's lock.
#ifndef CLSHIM_HOST_POINTER_ORDER_H
#define CLSHIM_HOST_POINTER_ORDER_H

#include "hook/functions.h"

enum { LANES = 32 };

struct clock {
    uint64_t tickets[LANES];
};

// A place in a queue. All that ended at or before it in that queue has surely finished once the
// program has waited for it. `queue` is 0 where nothing is sure.
struct position {
    word queue;
    uint64_t moment;
};

// What a wait tells.
struct milestone {
    struct clock clock;
    struct position position;
};

struct ordering {
    word queue;
    bool is_in_order;
    bool follows_queue;  // as a marker with no wait list does
    bool follows_unseen; // a semaphore, say
    bool is_barrier;
    bool needs_ticket;
    uint64_t began; // from order_moment
    const word *wait_list;
    uint32_t wait_count;
};

uint64_t order_moment(void);

// In two steps, since a call may overwrite its own wait list with its event.
void order_before_command(const struct ordering *ordering, struct milestone *milestone);
// Gives its ticket, or 0, and sets the moment at which its call ended.
uint64_t order_after_command(const struct ordering *ordering, struct milestone *milestone,
                             word event, uint64_t *ended);

void order_new_queue(word queue);
void order_new_user_event(word event);

struct milestone order_of_queue(word queue, uint64_t began);
struct milestone order_of_event(word event);
struct milestone order_of_everything(void);

void order_learn(const struct clock *clock);
bool order_is_pending(uint64_t ticket);

static inline bool has_surely_finished(struct position command, struct position waited)
{
    return waited.queue && command.queue == waited.queue && command.moment <= waited.moment;
}

#endif
