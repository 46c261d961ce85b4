#pragma GCC visibility push(default)
#include "control.h"
#pragma GCC visibility pop

#include "clock.h"
#include "lock.h"
#include "modules.h"
#include "notes.h"
#include "threads.h"

enum { LONGEST_MARK = 256 };

void clshim_mark(const char *text)
{
    struct thread *const outer = local.active;
    struct thread *thread = text && trace_is_recording() ? thread_enter() : NULL;
    if (thread) {
        const struct mark_note note = {clock_ticks()};
        note_write(thread, NOTE_MARK, &note, sizeof note, text, strnlen(text, LONGEST_MARK));
        clock_calibrate(trace_header);
    }
    thread_leave(outer);
}

static void change_state(enum trace_state from, enum trace_state to)
{
    atomic_compare_exchange_strong(&trace_state, &from, to);
}

const char *clshim_start(const char *folder)
{
    shim_lock();
    if (!trace_folder()) {
        trace_set_folder(folder);
        modules_miss_dlclose = true;
        change_state(TRACE_STOPPED, TRACE_UNOPENED);
    }
    shim_unlock();
    change_state(TRACE_PAUSED, TRACE_RECORDING);
    return trace_is_recording() ? trace_path() : NULL;
}

void clshim_pause(void)
{
    change_state(TRACE_RECORDING, TRACE_PAUSED);
}
