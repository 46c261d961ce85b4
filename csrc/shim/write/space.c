#include "write/space.h"

#include "system.h"
#include "write/trace_file.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

enum { DISK_LEFT_TO_PROGRAM = 64 << 20 };
enum { MOST_OPEN_BYTES = 8 << 20, LEAST_SEGMENT_BYTES = 60 << 10, KEEP_PER_OPEN_BYTE = 16 };

static struct budget *budget;

void space_join_budget(const char *path)
{
    budget = budget ? budget : map_file(path, sizeof *budget);
}

void space_leave_budget(void)
{
    unshare_memory(budget, sizeof *budget);
}

void space_forget_budget(void)
{
    budget = NULL;
}

static bool take_from_budget(int64_t bytes)
{
    const int64_t taken = __atomic_add_fetch(&budget->taken, bytes, __ATOMIC_RELAXED);
    if (taken - __atomic_load_n(&budget->freed, __ATOMIC_RELAXED) <= budget->max_size)
        return true;
    __atomic_sub_fetch(&budget->taken, bytes, __ATOMIC_RELAXED);
    return false;
}

enum stop_reason space_take(size_t file_bytes, size_t more)
{
    struct rlimit limit; // going past it would kill the program with SIGXFSZ
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < file_bytes + more)
        return STOP_FILE_LIMIT;
    return !budget || take_from_budget((int64_t)more) ? STOP_NONE : STOP_MAX_SIZE;
}

// The last of a disk is left for the program's own output.
bool disk_has_room(int file, size_t bytes)
{
    struct statvfs disk;
    if (fstatvfs(file, &disk) || !disk.f_blocks)
        return true;
    const size_t eighth = disk.f_blocks / 8 * disk.f_frsize;
    const size_t kept = eighth < DISK_LEFT_TO_PROGRAM ? eighth : DISK_LEFT_TO_PROGRAM;
    return disk.f_bavail * disk.f_frsize >= kept + bytes;
}

// Unfinished segments can be neither compressed nor deleted, so together they stay well under
// --keep.
size_t space_per_segment(void)
{
    const size_t share = budget ? (size_t)budget->keep / KEEP_PER_OPEN_BYTE : MOST_OPEN_BYTES;
    const size_t threads = trace_stream_count() > 1 ? trace_stream_count() - 1 : 1;
    const size_t bytes = (share < MOST_OPEN_BYTES ? share : MOST_OPEN_BYTES) / threads;
    return bytes > LEAST_SEGMENT_BYTES ? bytes : LEAST_SEGMENT_BYTES;
}
