#include "host_pointer/order.h"

#include "hash.h"

enum { EVENT_BITS = 12, QUEUE_BITS = 11 };

// A newer handle takes the place of an older one.
static struct event {
    word handle;
    struct milestone milestone;
} events[1 << EVENT_BITS];

static struct queue {
    word handle;
    struct clock all, barriers;
} queues[1 << QUEUE_BITS];

static struct clock known;
static uint64_t last_ticket, last_moment;

static void join(struct clock *clock, const struct clock *other)
{
    for (unsigned lane = 0; lane < LANES; lane++)
        if (other->tickets[lane] > clock->tickets[lane])
            clock->tickets[lane] = other->tickets[lane];
}

static struct clock up_to(uint64_t ticket)
{
    struct clock clock;
    for (unsigned lane = 0; lane < LANES; lane++)
        clock.tickets[lane] = ticket;
    return clock;
}

static struct event *event_place(word handle)
{
    return &events[hash_word(0, handle) >> (64 - EVENT_BITS)];
}

static struct queue *queue_of(word handle)
{
    struct queue *queue = &queues[hash_word(0, handle) >> (64 - QUEUE_BITS)];
    if (queue->handle != handle)
        *queue = (struct queue){handle, up_to(last_ticket), up_to(last_ticket)};
    return queue;
}

uint64_t order_moment(void)
{
    return ++last_moment;
}

void order_before_command(const struct ordering *ordering, struct milestone *milestone)
{
    *milestone = (struct milestone){
        // What it waits for may not even have been enqueued yet.
        .clock = up_to(ordering->follows_unseen ? UINT64_MAX : 0),
        .position = {ordering->is_in_order ? ordering->queue : 0, ordering->began},
    };
    for (uint32_t i = 0; ordering->wait_list && i < ordering->wait_count; i++) {
        const struct milestone earlier = order_of_event(ordering->wait_list[i]);
        join(&milestone->clock, &earlier.clock);
    }
}

uint64_t order_after_command(const struct ordering *ordering, struct milestone *milestone,
                             word event, uint64_t *ended)
{
    struct queue *queue = queue_of(ordering->queue);
    struct clock *clock = &milestone->clock;
    join(clock, ordering->is_in_order || ordering->follows_queue ? &queue->all : &queue->barriers);
    const uint64_t ticket = ordering->needs_ticket ? ++last_ticket : 0;
    if (ticket > clock->tickets[ticket % LANES])
        clock->tickets[ticket % LANES] = ticket;
    join(&queue->all, clock);
    if (ordering->is_barrier)
        join(&queue->barriers, clock);
    if (event)
        *event_place(event) = (struct event){event, *milestone};
    // Unless another thread's call began meanwhile, a wait for this command covers it.
    *ended = last_moment == ordering->began ? last_moment : order_moment();
    return ticket;
}

void order_new_queue(word queue)
{
    *queue_of(queue) = (struct queue){.handle = queue};
}

// Whoever sets it can only pass on what some wait has told already.
void order_new_user_event(word event)
{
    *event_place(event) = (struct event){.handle = event};
}

struct milestone order_of_queue(word queue, uint64_t began)
{
    return (struct milestone){queue_of(queue)->all, {queue, began}};
}

struct milestone order_of_event(word event)
{
    const struct event *place = event_place(event);
    return place->handle == event ? place->milestone : order_of_everything();
}

struct milestone order_of_everything(void)
{
    return (struct milestone){.clock = up_to(last_ticket)};
}

void order_learn(const struct clock *clock)
{
    join(&known, clock);
    for (unsigned lane = 0; lane < LANES; lane++)
        if (known.tickets[lane] > last_ticket)
            known.tickets[lane] = last_ticket;
}

bool order_is_pending(uint64_t ticket)
{
    return ticket > known.tickets[ticket % LANES];
}
