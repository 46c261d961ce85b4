#include "process.h"

#include "heap/listener.h"
#include "hook/helper_threads.h"
#include "hook/instruments.h"
#include "resolve/deep_binding.h"
#include "resolve/elf_symbols.h"
#include "resolve/modules.h"
#include "system.h"
#include "write/notes.h"
#include "write/roster.h"
#include "write/threads.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void exit_function(int);

static void *real_exit;

void reset_after_fork(void)
{
    const int error = errno;
    shim_lock_reset();
    threads_abandon();
    trace_abandon();
    roster_forked();
    notes_forget();
    if (instruments)
        listener_reset_after_fork();
    helper_threads_forget();
    modules_forget_notes();
    errno = error;
}

// How C++ registers the destructor of a thread_local. The last argument is any address of ours.
extern int at_thread_exit(void (*)(void *), void *, void *) __asm__("__cxa_thread_atexit_impl")
    __attribute__((weak));

// Records how the process is exiting, before its exit handlers run. Async-signal-safe.
static void exit_path_mark(enum exit_path path)
{
    // A child of vfork shares this memory, but its exit is not ours.
    if (trace_header && trace_header->pid == (uint32_t)getpid() && !trace_header->exit_path)
        __atomic_store_n(&trace_header->exit_path, seal(path), __ATOMIC_RELAXED);
}

static void mark_handlers(void *unused)
{
    (void)unused;
    exit_path_mark(EXIT_PATH_HANDLERS);
    instruments_begin_exit();
}

// An atexit handler of ours would run after the program's, and a return from main reaches exit
// past any hook. But exit first destroys its caller's thread-local objects, and nothing else
// destroys the main thread's.
__attribute__((constructor)) static void watch_main_thread(void)
{
    static char in_shim;
    const int error = errno;
    if (at_thread_exit && syscall(SYS_gettid) == getpid())
        at_thread_exit(mark_handlers, NULL, &in_shim);
    errno = error;
}

// Recording goes on after the mark, since libraries release objects until the very end.
static void mark_exit(int status, void *unused)
{
    (void)unused;
    instruments_end_exit();
    note_deep_binding();
    trace_mark_ending(ENDING_EXIT, status);
    roster_leave();
}

static void mark_quick_exit(void)
{
    trace_mark_ending(ENDING_EXIT_NO_STATUS, 0);
}

bool process_is_in_other_namespace(void)
{
    const struct link_map *map = _r_debug.r_map;
    while (map && map->l_ld != _DYNAMIC)
        map = map->l_next;
    return !map;
}

// That libc's exit handlers never run.
__attribute__((destructor)) static void mark_exit_in_other_namespace(void)
{
    if (process_is_in_other_namespace())
        trace_mark_ending(ENDING_EXIT_NO_STATUS, 0);
}

// The recorder's shell has made the program ignore these, and not every shell can undo that.
static void restore_signals(void)
{
    const char *mask = secure_getenv("CLSHIM_RESTORE_SIGNALS");
    for (int number = SIGINT; mask && number <= SIGQUIT; number++)
        if (strtoul(mask, NULL, 10) >> (number - 1) & 1)
            (void)signal(number, SIG_DFL);
    if (mask)
        unsetenv("CLSHIM_RESTORE_SIGNALS");
}

__attribute__((constructor)) static void start_process(void)
{
    const int error = errno;
    shim_loaded_late = shim_loaded_late || process_is_in_other_namespace();
    next_function(&real_exit, "_exit");
    restore_signals();
    process_keep_command();
    instruments_read_environment();
    roster_join(trace_folder());
    trace_mark_predecessor();
    pthread_atfork(NULL, NULL, reset_after_fork);
    on_exit(mark_exit, NULL);
    (void)at_quick_exit(mark_quick_exit);
    errno = error;
}

EXPORT void _exit(int status)
{
    exit_path_mark(EXIT_PATH_IMMEDIATE);
    trace_mark_ending(ENDING_EXIT, status); // no notes, since signal handlers call this
    roster_leave();
    ((exit_function *)next_function(&real_exit, "_exit"))(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
