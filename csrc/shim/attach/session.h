// The shim's side of `clshim attach`. It has no thread, so the program's own calls do the work.
#ifndef CLSHIM_SESSION_H
#define CLSHIM_SESSION_H

#include <stdatomic.h>
#include <stdbool.h>

extern _Atomic bool session_is_open;

// Records into the folder of the request: a file that `clshim attach` keeps locked while it lives.
void session_begin(const char *request_path);

// Before each OpenCL call: ends the session if it is over, and now and then patches new libraries.
void session_poll(void);

// Before a dlsym, which is the first sign of a newly loaded library.
void session_patch_new_libraries(void);

// Whether the latest recording was a session's, and is over. Another may then take its place.
bool session_has_ended(void);
void session_forget(void);

#endif
