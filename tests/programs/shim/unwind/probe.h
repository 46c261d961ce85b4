// Stands where a hook does, and ends the program if the shim's stack differs from glibc's.
#ifndef PROBE_H
#define PROBE_H

#include <stdint.h>

#define NOINLINE __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

// Gives the stack's id.
uint32_t probe(void);

// For stacks that glibc cannot walk: gives the number of frames.
uint32_t probe_unchecked(void);

// As the shim does after dlclose.
void probe_raise_epoch(void);

#endif
