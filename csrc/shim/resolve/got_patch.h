// A shim that is loaded into a running process comes too late for the libraries that are there:
// the dynamic linker has already written the loader's addresses into their tables.
// One thread at a time may call these.
#ifndef CLSHIM_GOT_PATCH_H
#define CLSHIM_GOT_PATCH_H

// Writes the hooks' addresses there instead, wherever the hook would call the same function.
void rebind_libraries(void);

// The path of a library that still gets past the hooks, or NULL.
const char *find_bypass(void);

#endif
