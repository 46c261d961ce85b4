#include "check/objects.h"

#include "hash.h"

#include <pthread.h>

enum { FIRST_BUCKETS = 256 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread bool is_locked_here __attribute__((tls_model("initial-exec")));

static struct object *first_buckets[FIRST_BUCKETS], **buckets = first_buckets;
static size_t bucket_count = FIRST_BUCKETS, object_count;

void check_lock(void)
{
    is_locked_here = true;
    pthread_mutex_lock(&mutex);
}

void check_unlock(void)
{
    pthread_mutex_unlock(&mutex);
    is_locked_here = false;
}

bool check_is_locked_here(void)
{
    return is_locked_here;
}

static struct object **link_to(enum object_type type, word handle)
{
    struct object **link = &buckets[hash_word(0, handle) & (bucket_count - 1)];
    while (*link && ((*link)->handle != handle || (*link)->type != type))
        link = &(*link)->next;
    return link;
}

static void grow(void)
{
    struct object **const old = buckets,
                          **fresh = (struct object **)calloc(4 * bucket_count, sizeof *fresh);
    const size_t old_count = bucket_count;
    if (!fresh)
        return;
    buckets = fresh;
    bucket_count *= 4;
    for (size_t i = 0; i < old_count; i++) {
        for (struct object *object = old[i], *next; object; object = next) {
            next = object->next;
            object->next = NULL;
            *link_to(object->type, object->handle) = object;
        }
    }
    if (old != first_buckets)
        free((void *)old);
}

void object_add(struct object *object)
{
    if (object_count >= bucket_count)
        grow();
    struct object **link = link_to(object->type, object->handle);
    object_count += !*link;
    object->next = *link ? (*link)->next : NULL;
    object->references = 1;
    *link = object;
}

void *object_find(enum object_type type, word handle)
{
    return *link_to(type, handle);
}

void objects_visit(enum object_type type, void (*visit)(struct object *, void *), void *data)
{
    for (size_t i = 0; i < bucket_count; i++)
        for (struct object *object = buckets[i]; object; object = object->next)
            if (object->type == type)
                visit(object, data);
}

void *object_hold(enum object_type type, word handle)
{
    check_lock();
    struct object *object = object_find(type, handle);
    if (object)
        object->holds++;
    check_unlock();
    return object;
}

static bool drop_hold(struct object *object)
{
    check_lock();
    const bool is_last = !--object->holds && !object->references;
    struct object **link = is_last ? link_to(object->type, object->handle) : NULL;
    if (link && *link == object) {
        *link = object->next;
        object_count--;
    }
    check_unlock();
    return is_last;
}

void object_drop(void *record)
{
    for (struct object *object = record, *parent; object && drop_hold(object); object = parent) {
        parent = object->parent;
        if (object->destroy)
            object->destroy(object);
        else
            free(object);
    }
}

word object_retain(struct invocation *invocation, enum object_type type)
{
    const word result = invocation_proceed(invocation);
    check_lock();
    struct object *object = object_find(type, invocation->arguments[0]);
    if (object && !(int32_t)result)
        object->references++;
    check_unlock();
    return result;
}

word object_release(struct invocation *invocation, enum object_type type)
{
    check_lock();
    struct object *object = object_find(type, invocation->arguments[0]);
    if (object) {
        object->holds++;
        object->references -= object->references > 0;
    }
    check_unlock();
    const word result = invocation_proceed(invocation);
    object_drop(object);
    return result;
}
