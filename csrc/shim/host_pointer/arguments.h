// Reads from a command's arguments what orders it, and which host memory it uses.
#ifndef CLSHIM_HOST_POINTER_ARGUMENTS_H
#define CLSHIM_HOST_POINTER_ARGUMENTS_H

#include "hook/instruments.h"
#include "host_pointer/backed.h"

enum { MOST_BACKED_USES = 32 };

struct host_command {
    struct ordering ordering;
    struct region source, destination; // empty where it has none
    bool is_shared;                    // they are SVM, which kernels can reach
    word memory;                       // the allocation that a transfer names
    bool has_more_uses;                // than fit
    uint32_t use_count;
    struct backed_use uses[MOST_BACKED_USES];
};

// These take the lock of --check's records, and may ask the driver about an image.
void read_command(const struct invocation *invocation, struct host_command *command);
struct region mapped_region(const struct invocation *invocation, word result);
struct region backing_region(const struct invocation *invocation, word handle);
bool is_svm(uintptr_t address);

// The buffer or image that owns the storage of this one, or 0 for a handle that is not live.
word allocation_of(word handle);

#endif
