// A library that is loaded with RTLD_DEEPBIND prefers its own loader to the hooks.
#ifndef CLSHIM_DEEP_BINDING_H
#define CLSHIM_DEEP_BINDING_H

// Notes the first such library. Lazy binding leaves its sign late, so call this before an unload.
void note_deep_binding(void);

#endif
