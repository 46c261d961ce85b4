// The program's live objects, as --check knows them.
#ifndef CLSHIM_CHECK_OBJECTS_H
#define CLSHIM_CHECK_OBJECTS_H

#include "check_notes.h"
#include "hook/instruments.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

// Guards every record in this folder. Never hold it across the driver, which may call back.
void check_lock(void);
void check_unlock(void);

// True only in a signal handler that has interrupted this thread under the lock.
bool check_is_locked_here(void);

// Every record starts with this. It lasts while the program or another record refers to it.
struct object {
    word handle;
    enum object_type type;
    uint32_t references;   // the program's
    uint32_t holds;        // other records'
    struct object *parent; // held
    struct object *next;
    void (*destroy)(struct object *); // runs without the lock; if NULL, the record is just freed
};

// These need the lock. Adding replaces the record of an earlier object with the same handle.
void object_add(struct object *object);
void *object_find(enum object_type type, word handle);
void objects_visit(enum object_type type, void (*visit)(struct object *, void *), void *data);

// These take the lock. The first gives NULL for an unknown handle, and the second accepts that.
void *object_hold(enum object_type type, word handle);
void object_drop(void *object);

// For the clRetain* and clRelease* of a type.
word object_retain(struct invocation *invocation, enum object_type type);
word object_release(struct invocation *invocation, enum object_type type);

static inline uint64_t smaller(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}

static inline uint64_t larger(uint64_t left, uint64_t right)
{
    return left > right ? left : right;
}

static inline int64_t coarse_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif
