#include "process.h"

#include "exit_path.h"
#include "hook/functions.h"
#include "lock.h"
#include "resolve/deep_binding.h"
#include "resolve/elf_symbols.h"
#include "resolve/modules.h"
#include "system.h"
#include "write/notes.h"
#include "write/roster.h"
#include "write/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef void exit_function(int);

static void *real_exit;

void start_child(void)
{
    const int error = errno;
    shim_lock_reset();
    writers_abandon();
    threads_abandon();
    trace_abandon();
    roster_forked();
    notes_forget();
    modules_forget_notes();
    errno = error;
}

// Recording goes on after the mark, since libraries release objects until the very end.
static void mark_exit(int status, void *unused)
{
    (void)unused;
    note_deep_binding();
    trace_mark_ending(ENDING_EXIT, status);
    roster_leave();
}

static void mark_quick_exit(void)
{
    trace_mark_ending(ENDING_EXIT_NO_STATUS, 0);
}

__attribute__((constructor)) static void start_process(void)
{
    const int error = errno;
    next_function(&real_exit, "_exit");
    process_keep_command();
    roster_join(trace_folder());
    trace_mark_predecessor();
    pthread_atfork(NULL, NULL, start_child);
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
