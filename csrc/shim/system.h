// Small facts and services of the system. No descriptor outlives a call.
#ifndef CLSHIM_SYSTEM_H
#define CLSHIM_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

// Reads at most `room - 1` bytes and a NUL, and gives their number.
size_t read_small_file(const char *path, char *text, size_t room);

// Maps the start of a file, shared. NULL if it is missing or shorter than that.
void *map_file(const char *path, size_t bytes);

// Zeroed memory that is not on the program's heap, or NULL.
void *map_memory(size_t bytes);

uint64_t process_start_time(void);

#endif
