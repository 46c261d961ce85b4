// Trampolines replace the function pointers from dlsym and clGetExtensionFunctionAddress*.
#ifndef CLSHIM_TRAMPOLINES_H
#define CLSHIM_TRAMPOLINES_H

// A trampoline that records calls and forwards them to `real`, or `real` if there can be none.
void *trampoline_for(const char *name, void *real);

#endif
