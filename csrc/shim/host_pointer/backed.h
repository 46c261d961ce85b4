// Buffers and images that the program's own memory backs, under CL_MEM_USE_HOST_PTR. They need it
// while a command uses them: freeing it just before the last release harms nothing.
// All of this needs the listener's lock.
#ifndef CLSHIM_HOST_POINTER_BACKED_H
#define CLSHIM_HOST_POINTER_BACKED_H

#include "allocator/allocator.h"
#include "host_pointer/order.h"
#include "host_pointer/region.h"

struct backed_use {
    word handle; // of the allocation, not of a sub-buffer
    bool reads_contents;
    int mappings; // 1 for a map, and -1 for an unmap
};

struct backed_command {
    uint32_t stack;
    uint16_t function;
    uint64_t ticket;          // 0 if the call failed
    struct position position; // with its queue, in order or not
};

// `is_shared`: kernels can reach the memory in another way. False where there are too many.
bool backed_add(word handle, const struct region *region, struct scope scope, uint32_t stack,
                bool is_shared);
void backed_release(word handle);

bool backed_overlap(const struct region *region);

// Around the call that enqueues a command.
void backed_begin_use(const struct backed_use *use, const struct backed_command *command);
void backed_end_use(const struct backed_use *use, const struct backed_command *command);

// A command that is not `handle`'s own will change this memory, or any if it is NULL.
void backed_expect_change(const struct region *region, word handle);
void backed_after_wait(struct position waited, uint32_t stack);

bool backed_need(const struct block *block);
// Without a stack, it was the driver's memory, and no fault.
void backed_freed(const struct block *block, uint32_t stack);

void backed_forget(void);

#endif
