// Non-blocking transfers that the program has not yet waited for. Needs the listener's lock.
#ifndef CLSHIM_HOST_POINTER_TRANSFERS_H
#define CLSHIM_HOST_POINTER_TRANSFERS_H

#include "allocator/allocator.h"
#include "host_pointer/order.h"
#include "host_pointer/region.h"

struct transfer {
    struct region region;
    struct scope scope;
    struct position position;
    uint64_t ticket; // 0 once nothing more can be said against it
    uint64_t hash;   // of a write's source; 0 where something else may rightly change that
    uint32_t stack;
    uint16_t function;
    bool is_read;         // it changes the host's memory
    bool is_result_taken; // by a later write, or lost to a later read
};

// False where too many are pending.
bool transfer_add(const struct transfer *transfer);

// Whether some read or mapping may still be changing this memory.
bool transfers_may_change(const struct region *region);

// `stack` is the call in hand, at which a fault comes to light.
// A command is about to change this memory, or any if it is NULL. Until now, nothing should have.
void transfers_expect_change(const struct region *region, uint32_t stack);
void transfers_read_again(const struct region *region, uint32_t stack);
void transfers_take_result(const struct region *region);
void transfers_before_wait(uint32_t stack);
void transfers_after_wait(struct position waited, uint32_t stack);

bool transfers_need(const struct block *block);
// Without a stack, it was the driver's memory, and no fault.
void transfers_freed(const struct block *block, uint32_t stack);

void transfers_forget(void);

#endif
