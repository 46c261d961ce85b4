#include "write/writer.h"

#include "system.h"

#include <errno.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

// A whole number of records, so that none lies in two windows.
enum { WINDOW_BYTES = 3 * STEP_BYTES };

static struct writer *writers;
static size_t populated_bytes;

void writer_register(struct writer *writer)
{
    writer->next = writers;
    writers = writer;
}

static char *window_of_another(const struct writer *writer, size_t window_offset)
{
    for (const struct writer *other = writers; other; other = other->next)
        if (other != writer && other->window && other->window_offset == window_offset)
            return other->window;
    return NULL;
}

// Dropping a shared mapping's pages loses nothing, and keeps them out of the program's memory.
static void drop_pages_before(const struct writer *writer, size_t step)
{
    const size_t bytes = step > writer->window_offset ? step - writer->window_offset : 0;
    if (writer->window && bytes)
        madvise(writer->window, bytes < WINDOW_BYTES ? bytes : WINDOW_BYTES, MADV_DONTNEED);
}

static void leave_window(struct writer *writer)
{
    // Forgotten first: a child that is forked in between would unmap whatever took its place.
    char *const window = writer->window;
    writer->window = NULL;
    writer->count = 0;
    if (window && !window_of_another(writer, writer->window_offset))
        munmap(window, WINDOW_BYTES);
}

static bool enter_window(struct writer *writer, size_t window_offset)
{
    if (writer->window && writer->window_offset == window_offset)
        return true;
    leave_window(writer);
    writer->window_offset = window_offset;
    writer->window = window_of_another(writer, window_offset);
    if (!writer->window)
        writer->window = trace_map(window_offset, WINDOW_BYTES);
    return writer->window;
}

// One fault for a whole step costs a fraction of a fault for each page. Short traces do without.
static void prepare_step(const struct writer *writer, size_t step, size_t file_bytes)
{
    if (!step || step < populated_bytes || file_bytes < step + STEP_BYTES)
        return;
    populated_bytes = step + STEP_BYTES;
    // A thread that woke late has brought old pages in again, and may now sleep for long.
    for (const struct writer *other = writers; other; other = other->next)
        drop_pages_before(other, step);
    const size_t finished = step - writer->window_offset;
    madvise(writer->window + finished, STEP_BYTES, MADV_HUGEPAGE);
    madvise(writer->window + finished, STEP_BYTES, MADV_POPULATE_WRITE);
}

uint64_t *writer_move(struct writer *writer, uint64_t index)
{
    const int error = errno;
    const size_t offset =
        HEADER_BYTES + (size_t)trace_header->slot_count * SLOT_BYTES + index * RECORD_BYTES;
    const size_t step = (offset + RECORD_BYTES - 1) / STEP_BYTES * STEP_BYTES;
    uint64_t *record = NULL;

    drop_pages_before(writer, step); // now, since the wait for the lock may be long
    shim_lock();
    const size_t file_bytes = trace_grow_to(offset + RECORD_BYTES);
    if (file_bytes >= offset + RECORD_BYTES &&
        enter_window(writer, offset / WINDOW_BYTES * WINDOW_BYTES)) {
        prepare_step(writer, step, file_bytes);
        const size_t end = file_bytes < step + STEP_BYTES ? file_bytes : step + STEP_BYTES;
        record = writer->records = (uint64_t *)(writer->window + offset - writer->window_offset);
        writer->first = index;
        writer->count = (end - offset) / RECORD_BYTES;
    }
    shim_unlock();
    errno = error;
    return record;
}

void writers_abandon(void)
{
    for (; writers; writers = writers->next)
        leave_window(writers);
    populated_bytes = 0;
}
