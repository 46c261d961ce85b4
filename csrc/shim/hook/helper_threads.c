#include "hook/helper_threads.h"

#include "resolve/elf_symbols.h"
#include "resolve/modules.h"
#include "write/notes.h"
#include "write/threads.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_ROUTINES = 12, MOST_HELPERS = 4096 };

typedef void *start_routine(void *);
typedef int create_function(pthread_t *, const pthread_attr_t *, start_routine *, void *);

static start_routine *_Atomic routines[MOST_ROUTINES];
static _Atomic uint32_t unnoted_tids[MOST_HELPERS], helper_count;
static struct thread *_Atomic note_writer;
static bool was_forked;
static __thread bool is_helper __attribute__((tls_model("initial-exec")));

static void write_note(struct thread *writer, uint32_t slot)
{
    const uint32_t tid = atomic_exchange(&unnoted_tids[slot], 0);
    if (tid)
        note_write(writer, NOTE_HELPER_THREAD, &tid, sizeof tid, NULL, 0);
}

void helper_threads_note(struct thread *thread)
{
    if (atomic_exchange(&note_writer, thread))
        return;
    for (uint32_t slot = 0; slot < helper_count && slot < MOST_HELPERS; slot++)
        write_note(thread, slot);
}

void helper_threads_forget(void)
{
    note_writer = NULL;
    helper_count = 0;
    was_forked = true;
    is_helper = false;
}

static void become_helper(void)
{
    is_helper = true;
    const uint32_t slot = helper_count < MOST_HELPERS ? helper_count++ : MOST_HELPERS;
    if (slot >= MOST_HELPERS)
        return;
    unnoted_tids[slot] = (uint32_t)syscall(SYS_gettid);
    if (note_writer)
        write_note(note_writer, slot);
}

// One for each routine, so that the thread's argument passes through as it is.
#define EACH_SLOT(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define DEFINE_START(slot)                                                                         \
    static void *start_helper_##slot(void *argument)                                               \
    {                                                                                              \
        become_helper();                                                                           \
        return atomic_load(&routines[slot])(argument);                                             \
    }
#define NAME_START(slot) start_helper_##slot,
EACH_SLOT(DEFINE_START)
static start_routine *const STARTS[MOST_ROUTINES] = {EACH_SLOT(NAME_START)};

static start_routine *start_for(start_routine *routine)
{
    for (unsigned slot = 0; slot < MOST_ROUTINES; slot++) {
        start_routine *known = NULL;
        if (atomic_compare_exchange_strong(&routines[slot], &known, routine) || known == routine)
            return STARTS[slot];
    }
    return routine;
}

// The program's callbacks run inside the driver too, and may start threads of the program's own:
// directly, through a language's runtime, or through a sanitizer's wrapper.
static bool starts_helper(start_routine *routine)
{
    const bool is_in_driver = local.outer_frame || is_helper;
    if (!trace_folder() || (was_forked && !is_in_driver))
        return false;
    const struct module *module = module_at((uintptr_t)routine);
    const char *name = module ? strrchr(module->path, '/') : NULL;
    if (!name || strstr(name, "c++") || strstr(name, "python") || strstr(name, "san."))
        return false;
    return is_in_driver || strstr(name, "openblas"); // importing NumPy starts its pool
}

// The program's own threads are started untouched.
EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          start_routine *routine, void *argument)
{
    static void *real;
    const int error = errno;
    create_function *const create = (create_function *)next_function(&real, "pthread_create");
    start_routine *const start = starts_helper(routine) ? start_for(routine) : routine;
    errno = error;
    return create(thread, attributes, start, argument);
}
