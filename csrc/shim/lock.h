// The shim's one lock, for slow paths. Never hold it across the driver or the dynamic linker.
#ifndef CLSHIM_LOCK_H
#define CLSHIM_LOCK_H

// Signals and cancellation wait while it is held: a handler may call exit(), and so OpenCL.
void shim_lock(void);
void shim_unlock(void);

// In a forked child, where the thread that held it is gone.
void shim_lock_reset(void);

#endif
