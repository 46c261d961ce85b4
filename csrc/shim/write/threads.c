#include "write/threads.h"

#include "process.h"
#include "system.h"
#include "write/notes.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BATCH = 64, CACHE_LINE = 64 };

struct padded_thread {
    _Alignas(CACHE_LINE) struct thread thread;
    uint64_t spare_slot[SLOT_BYTES / sizeof(uint64_t)]; // once the file's slots are all taken
};

__thread struct local local;

static struct thread *free_threads;
static struct padded_thread *batch;
static unsigned made;
static pthread_key_t exit_key;
static bool has_exit_key;

enum { GENERATION_CLEARED = 0, GENERATION_STARTING = 1, FIRST_GENERATION = 2 };

static _Atomic uint32_t generation = FIRST_GENERATION;
_Atomic uint32_t *process_generation = &generation;

__attribute__((constructor)) static void watch_for_forks(void)
{
    const int error = errno;
    _Atomic uint32_t *page = map_memory(sizeof *page);
    if (page) {
        madvise(page, sizeof *page, MADV_WIPEONFORK);
        *page = generation;
        process_generation = page;
    }
    errno = error;
}

static void catch_up_with_fork(void)
{
    uint32_t cleared = GENERATION_CLEARED;
    if (atomic_compare_exchange_strong(process_generation, &cleared, GENERATION_STARTING)) {
        const struct local in_flight = local;
        reset_after_fork();
        local = in_flight;
        *process_generation = generation;
    }
    while (*process_generation == GENERATION_STARTING)
        sched_yield();
}

static void drop_inherited_threads(void)
{
    if (local.outermost && !thread_is_current(local.outermost))
        local.outermost = NULL;
    if (local.active && !thread_is_current(local.active))
        local.active = NULL;
}

void thread_forget_calls(void)
{
    drop_inherited_threads();
    for (struct thread *thread = local.outermost; thread; thread = thread->nested)
        __atomic_store_n(thread->slot, RECORD_UNWRITTEN, __ATOMIC_RELAXED);
    local.active = NULL;
    local.outer_frame = NULL;
    local.is_in_preloaded_hook = false;
}

static void retire_thread(void *unused)
{
    (void)unused;
    thread_forget_calls();
    if (!local.outermost)
        return;
    shim_lock();
    while (local.outermost) {
        struct thread *thread = local.outermost;
        local.outermost = thread->nested;
        thread->nested = NULL;
        thread->next_free = free_threads;
        free_threads = thread;
    }
    shim_unlock();
}

static struct thread *make_thread(void)
{
    if (made % BATCH == 0)
        batch = made < UINT16_MAX ? map_memory(BATCH * sizeof *batch) : NULL;
    if (!batch)
        return NULL;
    struct padded_thread *padded = &batch[made % BATCH];
    struct thread *thread = &padded->thread;
    thread->generation = generation;
    thread->number = (uint16_t)made++;
    thread->slot = trace_take_slot();
    if (!thread->slot)
        thread->slot = padded->spare_slot;
    writer_register(&thread->writer);
    return thread;
}

struct thread *thread_adopt(void)
{
    catch_up_with_fork();
    drop_inherited_threads();
    if (!trace_is_recording())
        return NULL;
    struct thread *const outer = local.active;
    struct thread **link = outer ? &outer->nested : &local.outermost;
    if (*link)
        return *link;
    const int error = errno;
    shim_lock();
    has_exit_key = has_exit_key || !pthread_key_create(&exit_key, retire_thread);
    struct thread *thread = free_threads ? free_threads : make_thread();
    if (thread) {
        free_threads = thread->next_free;
        local.active = *link = thread;
    }
    const bool can_retire = has_exit_key;
    shim_unlock();

    if (thread) {
        const struct thread_note note = {thread->number, (uint32_t)syscall(SYS_gettid)};
        note_write(thread, NOTE_THREAD, &note, sizeof note, NULL, 0);
        if (can_retire)
            pthread_setspecific(exit_key, thread);
    } else {
        trace_stop(STOP_SYSTEM_ERROR, ENOMEM);
    }
    local.active = outer;
    errno = error;
    return thread;
}

void threads_abandon(void)
{
    local = (struct local){0};
    free_threads = NULL;
    made = 0;
    generation++;
    if (*process_generation !=
        GENERATION_STARTING) // other threads wait for all of reset_after_fork
        *process_generation = generation;
}
