// Stand-ins for function pointers that the program fetches by name.
#ifndef CLSHIM_TRAMPOLINES_H
#define CLSHIM_TRAMPOLINES_H

// A function that records its calls and passes them to `real`, or else `real` itself.
void *wrapper_for(const char *name, void *real);

#endif
