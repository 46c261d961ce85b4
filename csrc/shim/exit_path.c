#include "exit_path.h"

#include "check.h"
#include "write/trace_file.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

// How C++ registers the destructor of a thread_local. The last argument is any address of ours.
extern int at_thread_exit(void (*)(void *), void *, void *) __asm__("__cxa_thread_atexit_impl")
    __attribute__((weak));

void exit_path_mark(enum exit_path path)
{
    // A child of vfork shares this memory, but its exit is not ours.
    if (trace_header && trace_header->pid == (uint32_t)getpid() && !trace_header->exit_path)
        __atomic_store_n(&trace_header->exit_path, seal(path), __ATOMIC_RELAXED);
}

static void mark_handlers(void *unused)
{
    (void)unused;
    exit_path_mark(EXIT_PATH_HANDLERS);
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
