/* Names moments of a run for clshim's plots and exports:
 *
 *     clshim_mark("epoch 3");
 *
 * There is nothing to link, and it does nothing unless the program runs under `clshim trace`.
 * Any thread may call it. The first 256 bytes of the text are copied.
 */
#ifndef CLSHIM_H
#define CLSHIM_H

#if defined(__linux__) && defined(__GNUC__)

#include <stdlib.h>

#ifdef __cplusplus
#define CLSHIM_NULL_ __null
extern "C" {
#else
#define CLSHIM_NULL_ NULL
#endif

/* A weak reference to the mark itself would be settled for good when a program that is not
 * position-independent is linked. So it is looked up, by a dlsym that need not be there. */
static void *clshim_dlsym_(void *, const char *) __attribute__((__weakref__("dlsym")));

static __inline__ void clshim_mark(const char *text)
{
    static void *found;
    static int has_looked;
    void (*mark)(const char *);
    void *address = CLSHIM_NULL_;
    if (__atomic_load_n(&has_looked, __ATOMIC_ACQUIRE)) {
        address = __atomic_load_n(&found, __ATOMIC_RELAXED);
    } else {
        void *(*volatile look_up)(void *, const char *) = clshim_dlsym_;
        if (look_up && getenv("CLSHIM_TRACE"))
            address = look_up(CLSHIM_NULL_, "clshim_mark");
        __atomic_store_n(&found, address, __ATOMIC_RELAXED);
        __atomic_store_n(&has_looked, 1, __ATOMIC_RELEASE);
    }
    __builtin_memcpy(&mark, &address, sizeof mark); /* ISO C has no cast for this */
    if (mark)
        mark(text);
}

#undef CLSHIM_NULL_
#ifdef __cplusplus
}
#endif

#else
#define clshim_mark(text) ((void)(text))
#endif

#endif
