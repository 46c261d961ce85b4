#include "system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

size_t read_small_file(const char *path, char *text, size_t room)
{
    ssize_t bytes = 0;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        bytes = read(file, text, room - 1);
        close(file);
    }
    bytes = bytes < 0 ? 0 : bytes;
    text[bytes] = '\0';
    return (size_t)bytes;
}

void *map_file(const char *path, size_t bytes)
{
    void *mapped = MAP_FAILED;
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0) {
        struct stat status;
        if (!fstat(file, &status) && (size_t)status.st_size >= bytes)
            mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
    }
    return mapped == MAP_FAILED ? NULL : mapped;
}

void *map_memory(size_t bytes)
{
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

uint64_t process_start_time(void)
{
    enum { NAME_FIELD = 2, START_FIELD = 22 };
    char status[512];
    read_small_file("/proc/self/stat", status, sizeof status);
    const char *next = strrchr(status, ')'); // the name may hold anything, spaces included
    for (int field = NAME_FIELD; next && field < START_FIELD; field++)
        next = strchr(next + 1, ' ');
    return next ? strtoull(next, NULL, 10) : 0;
}
