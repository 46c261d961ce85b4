// The hooks of dlsym, dlvsym and dlclose, for programs that find OpenCL while they run.
#ifndef CLSHIM_DLSYM_HOOK_H
#define CLSHIM_DLSYM_HOOK_H

// The name's definition in the global scope after the shim, or NULL. It leaves no dlerror().
void *lookup_global(const char *name);

#endif
