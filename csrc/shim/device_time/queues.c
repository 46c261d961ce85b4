#include "device_time/queues.h"

#include <pthread.h>
#include <stdlib.h>

enum { BUCKET_BITS = 10 };

static LIST_HEAD(bucket, timed_queue) buckets[1 << BUCKET_BITS], busy;
static _Atomic bool has_orphans;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread bool is_locked_here __attribute__((tls_model("initial-exec")));

static void handle_forks(void)
{
    pthread_atfork(timed_queues_lock, timed_queues_unlock, timed_queues_unlock);
}

void timed_queues_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_forks);
    is_locked_here = true;
    pthread_mutex_lock(&mutex);
}

void timed_queues_unlock(void)
{
    pthread_mutex_unlock(&mutex);
    is_locked_here = false;
}

bool timed_queues_are_locked_here(void)
{
    return is_locked_here;
}

static struct bucket *bucket_of(word handle)
{
    return &buckets[handle * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS)];
}

struct timed_queue *timed_queue_find(word handle)
{
    struct timed_queue *queue = LIST_FIRST(bucket_of(handle));
    while (queue && queue->handle != handle)
        queue = LIST_NEXT(queue, in_bucket);
    return queue;
}

void timed_queue_add(struct timed_queue *queue)
{
    static uint64_t latest_serial;
    queue->serial = ++latest_serial;
    STAILQ_INIT(&queue->unread);
    struct timed_queue *earlier = timed_queue_find(queue->handle);
    LIST_INSERT_HEAD(bucket_of(queue->handle), queue, in_bucket);
    if (earlier) { // it stays behind the new one until its commands have been read
        earlier->references = 0;
        earlier->has_given_events = false;
        timed_queue_update(earlier);
    }
}

void timed_queue_update(struct timed_queue *queue)
{
    const bool is_busy = queue->unread_count;
    if (is_busy && !queue->is_busy)
        LIST_INSERT_HEAD(&busy, queue, among_busy);
    else if (!is_busy && queue->is_busy)
        LIST_REMOVE(queue, among_busy);
    queue->is_busy = is_busy;
    if (queue->references)
        return;
    bool found = false;
    for (const struct timed_queue *each = LIST_FIRST(&busy); each && !found;
         each = LIST_NEXT(each, among_busy))
        found = !each->references;
    has_orphans = found;
    if (!is_busy && !queue->readers && !queue->has_given_events) {
        LIST_REMOVE(queue, in_bucket);
        free(queue);
    }
}

struct timed_queue *timed_queue_next_busy(uint64_t serial)
{
    struct timed_queue *found = NULL;
    for (struct timed_queue *each = LIST_FIRST(&busy); each; each = LIST_NEXT(each, among_busy))
        if (each->serial > serial && (!found || each->serial < found->serial))
            found = each;
    return found;
}

bool timed_queues_have_orphans(void)
{
    return has_orphans;
}
