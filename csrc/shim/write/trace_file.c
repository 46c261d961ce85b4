#include "write/trace_file.h"

#include "check.h"
#include "system.h"
#include "write/clock.h"
#include "write/roster.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

// Either count lets the slots end at a multiple of RECORD_BYTES.
enum { USUAL_SLOTS = 1024, FEW_SLOTS = 16 };
enum { FIRST_BYTES = 256 << 10, MOST_AHEAD = 32 << 20, DISK_LEFT_TO_PROGRAM = 64 << 20 };
_Static_assert(sizeof(struct file_header) == HEADER_BYTES, "the header's size is in the format");

_Atomic enum trace_state trace_state;
struct file_header *trace_header;

static char folder[PATH_MAX - 32], path[PATH_MAX];
static bool folder_known, parent_used_opencl;
static struct stat identity;
static void *file_lock; // a mapping that keeps the file locked, so that nobody shrinks it
static size_t file_bytes;
static uint32_t slots_used;
static _Atomic int64_t *budget; // the bytes left to all processes together

static bool is_preloaded(void)
{
    Dl_info shim;
    const char *preloaded = secure_getenv("LD_PRELOAD");
    return preloaded && dladdr(folder, &shim) && strstr(preloaded, shim.dli_fname);
}

const char *trace_folder(void)
{
    if (!folder_known) {
        trace_set_folder(secure_getenv("CLSHIM_TRACE"));
        if (!folder[0] && is_preloaded())
            roster_find_folder(folder, sizeof folder);
    }
    return folder[0] ? folder : NULL;
}

void trace_set_folder(const char *wanted)
{
    if (wanted && strlen(wanted) < sizeof folder)
        memcpy(folder, wanted, strlen(wanted) + 1);
    folder_known = true;
}

const char *trace_path(void)
{
    return path;
}

static void choose_path(unsigned number)
{
    (void)snprintf(path, sizeof path, "%s/%d-%u.calls", folder, getpid(), number);
}

static size_t head_bytes(size_t slots)
{
    return HEADER_BYTES + slots * SLOT_BYTES;
}

void trace_stop(enum stop_reason reason, int error)
{
    if (atomic_exchange(&trace_state, TRACE_STOPPED) != TRACE_STOPPED && trace_header)
        __atomic_store_n(&trace_header->stop, seal(reason | (uint32_t)error << 8),
                         __ATOMIC_RELAXED);
}

// Opened for a moment each time, since a program may close or reuse any descriptor.
static int open_own_file(void)
{
    struct stat status;
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0 || (!fstat(file, &status) && status.st_ino == identity.st_ino &&
                     status.st_dev == identity.st_dev))
        return file;
    close(file);
    errno = ENOENT;
    return -1;
}

// Going past this limit would kill the program with SIGXFSZ.
static size_t within_file_limit(size_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= file_bytes + bytes)
        return bytes;
    return limit.rlim_cur > file_bytes ? limit.rlim_cur - file_bytes : 0;
}

static size_t take_from_budget(size_t bytes)
{
    const int64_t left = budget ? atomic_fetch_sub(budget, (int64_t)bytes) : INT64_MAX;
    if (left >= (int64_t)bytes)
        return bytes;
    return left > 0 ? (size_t)left : 0;
}

// Leaves some of the disk free for the program's own output.
static size_t within_free_space(int file, size_t bytes)
{
    struct statvfs disk;
    if (fstatvfs(file, &disk) || !disk.f_blocks)
        return bytes;
    const size_t eighth = disk.f_blocks / 8 * disk.f_frsize;
    const size_t kept = eighth < DISK_LEFT_TO_PROGRAM ? eighth : DISK_LEFT_TO_PROGRAM;
    const size_t available = disk.f_bavail * disk.f_frsize;
    const size_t spare = available > kept ? available - kept : 0;
    return spare < bytes ? spare : bytes;
}

struct failure {
    enum stop_reason reason;
    int error;
};

// Blocks are really allocated, since a write to a sparse mapping dies of SIGBUS on a full disk.
static struct failure grow_one_step(int file)
{
    const size_t doubling = file_bytes ? file_bytes : FIRST_BYTES;
    const size_t rest_of_step = STEP_BYTES - file_bytes % STEP_BYTES;
    size_t bytes = within_file_limit(doubling < rest_of_step ? doubling : rest_of_step);
    if (!bytes)
        return (struct failure){STOP_FILE_LIMIT, 0};
    bytes = within_free_space(file, bytes);
    if (!bytes)
        return (struct failure){STOP_SYSTEM_ERROR, ENOSPC};
    bytes = take_from_budget(bytes);
    if (!bytes)
        return (struct failure){STOP_MAX_SIZE, 0};
    const int error = posix_fallocate(file, (off_t)file_bytes, (off_t)bytes);
    file_bytes += error ? 0 : bytes;
    return (struct failure){error ? STOP_SYSTEM_ERROR : STOP_NONE, error};
}

// A long file is allocated ahead, so that the launcher can prefault its pages in time.
static size_t with_room_ahead(size_t bytes)
{
    const size_t written = bytes / STEP_BYTES * STEP_BYTES;
    return bytes + (written < MOST_AHEAD ? written : MOST_AHEAD);
}

struct growth {
    size_t wanted;
    struct failure failure;
};

static int grow(void *argument)
{
    struct growth *growth = argument;
    const int file = open_own_file();
    if (file < 0)
        return errno;
    while (file_bytes < growth->wanted && !growth->failure.reason)
        growth->failure = grow_one_step(file);
    close(file);
    return 0;
}

size_t trace_grow_to(size_t bytes)
{
    struct growth growth = {.wanted = with_room_ahead(bytes)};
    if (file_bytes >= growth.wanted || trace_state == TRACE_STOPPED)
        return file_bytes;
    const int error = with_descriptor(grow, &growth);
    if (error)
        growth.failure = (struct failure){STOP_SYSTEM_ERROR, error};
    if (file_bytes < bytes)
        trace_stop(growth.failure.reason, growth.failure.error);
    return file_bytes;
}

struct window {
    size_t offset, bytes;
    void *start;
};

static int map_window(void *argument)
{
    struct window *window = argument;
    const int file = open_own_file();
    if (file < 0)
        return errno;
    window->start =
        mmap(NULL, window->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)window->offset);
    const int error = window->start == MAP_FAILED ? errno : 0;
    close(file);
    return error;
}

char *trace_map(size_t offset, size_t bytes)
{
    struct window window = {offset, bytes, NULL};
    const int error = with_descriptor(map_window, &window);
    if (error)
        trace_stop(STOP_SYSTEM_ERROR, error);
    return error ? NULL : window.start;
}

void *trace_take_slot(void)
{
    if (slots_used == trace_header->slot_count)
        return NULL;
    trace_header->slots_used = seal(slots_used + 1);
    return (char *)trace_header + head_bytes(slots_used++);
}

static void fill_header(struct file_header *header, uint32_t slots)
{
    clock_start(header);
    header->version = FORMAT_VERSION;
    header->pid = (uint32_t)getpid();
    header->parent_pid = (uint32_t)getppid();
    header->flags = parent_used_opencl ? HEADER_FORKED : 0;
    file_lock = lock_file(path);
    if (file_lock && file_lock_state(path) == FILE_LOCKED)
        header->flags |= HEADER_LOCKED;
    header->slot_count = slots;
    header->process_start = process_start_time();
    read_small_file("/proc/sys/kernel/random/boot_id", header->boot_id, sizeof header->boot_id);
    gethostname(header->host, sizeof header->host - 1);
    header->command_bytes = (uint32_t)process_command(header->command, sizeof header->command);
    header->crc = checksum(&header->pid, offsetof(struct file_header, tick_ns) -
                                             offsetof(struct file_header, pid));
    header->ending = header->stop = header->slots_used = seal(0);
    clock_calibrate(header);
    atomic_thread_fence(memory_order_release);
    memcpy(header->magic, "CLSHIM\r\n", sizeof header->magic);
}

// mknod needs no descriptor or disk block, so even a process that cannot record leaves a file.
static int create_file(void)
{
    for (unsigned number = 0;; number++) {
        choose_path(number);
        if (!mknod(path, S_IFREG | 0666, 0))
            break;
        if (errno == EEXIST)
            continue;
        const int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file < 0)
            return errno;
        close(file);
        break;
    }
    return stat(path, &identity) ? errno : 0;
}

static bool start_recording(void)
{
    if (!trace_folder())
        return false;
    (void)snprintf(path, sizeof path, "%s/budget", folder);
    budget = budget ? budget : map_file(path, sizeof *budget);
    const int error = create_file();
    roster_register(folder, error);
    if (error || trace_grow_to(head_bytes(FEW_SLOTS)) < head_bytes(FEW_SLOTS))
        return false;
    const uint32_t slots = file_bytes >= FIRST_BYTES ? USUAL_SLOTS : FEW_SLOTS;
    struct file_header *header = (struct file_header *)trace_map(0, head_bytes(slots));
    if (header)
        fill_header(header, slots);
    trace_header = header;
    return header;
}

void trace_open(void)
{
    const int error = errno;
    shim_lock();
    if (trace_state == TRACE_UNOPENED)
        trace_state = start_recording() ? TRACE_RECORDING : TRACE_STOPPED;
    shim_unlock();
    errno = error;
}

void trace_mark_ending(enum ending ending, int status)
{
    // A child of vfork shares this memory, but its exit is not ours.
    if (trace_header && trace_header->pid == (uint32_t)getpid())
        __atomic_store_n(&trace_header->ending, seal(ending | (uint32_t)(status & 0xff) << 8),
                         __ATOMIC_RELAXED);
}

void trace_mark_predecessor(void)
{
    for (unsigned number = 0; trace_folder() && trace_state == TRACE_UNOPENED; number++) {
        choose_path(number);
        struct file_header *header = map_file(path, HEADER_BYTES);
        if (!header)
            break;
        if (header->ending == seal(ENDING_NONE) && header->process_start == process_start_time() &&
            file_lock_state(path) !=
                FILE_LOCKED) // as by a process of the same pid in another namespace
            header->ending = seal(ENDING_EXEC);
        munmap(header, HEADER_BYTES);
    }
}

void trace_abandon(void)
{
    parent_used_opencl |= trace_state != TRACE_UNOPENED;
    if (trace_header)
        munmap(trace_header, head_bytes(trace_header->slot_count));
    if (file_lock)
        munmap(file_lock, 1);
    trace_header = file_lock = NULL;
    file_bytes = slots_used = 0;
    trace_state = TRACE_UNOPENED;
}
