#include "heap/listener.h"

#include "heap/samples.h"
#include "host_pointer/host_pointer.h"
#include "host_pointer/watched.h"
#include "resolve/modules.h"
#include "system.h"
#include "write/notes.h"
#include "write/threads.h"

#include <pthread.h>
#include <unwind.h>

extern void address_sanitizer(void) __asm__("__asan_init") __attribute__((weak));

__thread struct activity activity;
bool listener_sees_heap;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread bool was_busy __attribute__((tls_model("initial-exec")));

// What these allocate is not the program's, or they do it under a lock that unwinding needs.
enum { SHIM, UNWINDER, DYNAMIC_LINKER, ALLOCATOR, IGNORED_COUNT };
static struct {
    uintptr_t start, bytes;
} ignored[IGNORED_COUNT];

static const char *obstacle;

void listener_lock(void)
{
    was_busy = activity.is_busy;
    activity.is_busy = true;
    pthread_mutex_lock(&mutex);
}

void listener_unlock(void)
{
    pthread_mutex_unlock(&mutex);
    activity.is_busy = was_busy;
}

static bool begin_hook(const struct block *block)
{
    for (unsigned i = 0; i < IGNORED_COUNT; i++)
        if (block->caller - ignored[i].start < ignored[i].bytes)
            return false;
    if (activity.is_busy || shim_is_locked_here() || trace_state != TRACE_RECORDING)
        return false;
    activity.is_busy = true;
    return true;
}

static void sampled(const struct block *block, size_t weight)
{
    if (instruments & INSTRUMENT_HEAP && begin_hook(block)) {
        samples_add(block, weight);
        activity.is_busy = false;
    }
}

static void releasing(const struct block *block)
{
    const bool is_sampled =
        block->is_mapping ? instruments & INSTRUMENT_HEAP : *allocator_mark(block->start);
    const bool is_needed = clshim_allocator_hooks.watches_all && may_be_watched(block);
    if ((is_sampled || is_needed) && begin_hook(block)) {
        if (is_sampled)
            samples_remove(block);
        if (is_needed)
            host_memory_freed(block);
        activity.is_busy = false;
    }
}

static bool starts_driver_thread(void)
{
    return local.outer_frame || activity.is_drivers;
}

static void driver_thread_began(void)
{
    activity.is_drivers = true;
}

static void ignore_callers_in(unsigned which, uintptr_t address)
{
    const struct module *module = module_at(address);
    if (module) {
        ignored[which].start = module->start;
        ignored[which].bytes = module->end - module->start;
    }
}

static void start_listening(void)
{
    static const struct allocator_listener listener = {sampled, releasing, starts_driver_thread,
                                                       driver_thread_began};
    const void *const next_malloc = clshim_next_malloc ? clshim_next_malloc() : NULL;
    if (address_sanitizer)
        obstacle = "AddressSanitizer has taken over its heap";
    else if (!clshim_next_malloc)
        obstacle = "the allocator hooks were taken out of its LD_PRELOAD";
    else if (!next_malloc)
        obstacle = "it has a malloc that comes before the allocator hooks";
    if (obstacle)
        return;
    ignore_callers_in(SHIM, (uintptr_t)&listener);
    ignore_callers_in(UNWINDER, (uintptr_t)_Unwind_GetRegionStart);
    ignore_callers_in(DYNAMIC_LINKER, _r_debug.r_brk);
    // The C library allocates for the program, and maps its heap without passing the hooks.
    if (module_at((uintptr_t)next_malloc) != module_at((uintptr_t)dl_iterate_phdr))
        ignore_callers_in(ALLOCATOR, (uintptr_t)next_malloc);
    listener_sees_heap = true;
    __atomic_store_n(&clshim_allocator_hooks.listener, &listener, __ATOMIC_RELEASE);
}

word listener_instrument(struct invocation *invocation)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_bool has_built;
    pthread_once(&once, start_listening);
    struct thread *const thread = invocation->call->thread;
    if (obstacle && thread && instruments & INSTRUMENT_HEAP)
        note_once(thread, NOTE_HEAP_UNSEEN, obstacle);

    const struct activity outer = activity;
    activity.call_stack = invocation->stack;
    activity.function = (uint16_t)invocation->number;
    activity.is_first_build =
        function_has_trait(invocation->number, TRAIT_BUILDS) && !atomic_exchange(&has_built, true);
    const word result = invocation_proceed(invocation);
    activity = outer;
    if (thread && instruments & INSTRUMENT_HEAP && !activity.is_busy)
        samples_write_if_due(thread);
    return result;
}

void listener_reset_after_fork(void)
{
    pthread_mutex_init(&mutex, NULL);
    samples_forget();
    host_pointer_forget();
}
