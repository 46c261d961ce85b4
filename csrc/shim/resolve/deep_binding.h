// A library loaded with RTLD_DEEPBIND binds straight to the ICD loader, bypassing the hooks.
#ifndef CLSHIM_DEEP_BINDING_H
#define CLSHIM_DEEP_BINDING_H

// Notes the first such library. Lazy binding fills its GOT late, so call this before an unload.
void note_deep_binding(void);

#endif
