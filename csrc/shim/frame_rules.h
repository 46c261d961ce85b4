// How to get from an x86-64 frame to its caller's, for each return address.
#ifndef CLSHIM_FRAME_RULES_H
#define CLSHIM_FRAME_RULES_H

#include <stdint.h>

// Larger frames are unusual, so the places in a whole stack fit in 32 bits.
enum { MAX_FRAME_BYTES = 1 << 23 };

enum rule_kind {
    RULE_OUTERMOST, // or nothing says where the caller is
    RULE_FROM_RSP,
    RULE_FROM_RBP,
    RULE_UNUSUAL, // only the general unwinder can follow it
};

struct frame_rule {
    uint32_t address_offset; // of the next return address, from the register that `kind` names
    uint16_t rbp_below;      // how far below that the caller's rbp is saved; 0 if it is unchanged
    uint16_t kind;
};

// `epoch` is module_epoch. Takes no lock for an address that was seen lately.
struct frame_rule frame_rule_at(uintptr_t return_address, uint32_t epoch);

#endif
