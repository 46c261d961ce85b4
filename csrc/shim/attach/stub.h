// The code that `clshim attach` copies into a running program, and has one of its threads run.
// clshim/capture/attach/stub.py knows these layouts too.
#ifndef CLSHIM_STUB_H
#define CLSHIM_STUB_H

#include <stdint.h>

// Follows the code. After it come the paths of the shim and of the request, each with a NUL.
struct stub_parameters {
    uint64_t resume_at, restart_at; // the thread's next instruction; its system call
    uint64_t dlopen, dlsym, dlerror, errno_location;
    uint64_t request_offset; // of the request's path, from the start of these parameters
    uint64_t restart_code;   // the kernel's, for the system call that was interrupted
};

// What the stub has pushed, and will restore.
struct stub_frame {
    uint64_t blocked_signals;
    uint64_t others[12];
    uint64_t rax, flags, address;
};

// The stub calls this once it has loaded the shim.
void clshim_enter(const struct stub_parameters *parameters, struct stub_frame *frame);

#endif
