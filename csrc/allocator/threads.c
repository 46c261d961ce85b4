// Tells the driver's threads from the program's, by who starts them.
#include "hook.h"

#include <pthread.h>
#include <stdlib.h>

struct routine {
    void *(*function)(void *);
    void *argument;
};

static void *begin_driver_thread(void *boxed)
{
    const struct routine routine = *(struct routine *)boxed;
    free(boxed);
    clshim_allocator_hooks.listener->driver_thread_began();
    return routine.function(routine.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *argument)
{
    static void *next;
    __typeof__(&pthread_create) const create = next_function(&next, "pthread_create");
    const struct allocator_listener *listener = clshim_allocator_hooks.listener;
    struct routine *boxed =
        listener && listener->starts_driver_thread() ? malloc(sizeof *boxed) : NULL;
    if (!boxed)
        return create(thread, attributes, function, argument);
    *boxed = (struct routine){function, argument};
    const int error = create(thread, attributes, begin_driver_thread, boxed);
    if (error)
        free(boxed);
    return error;
}
