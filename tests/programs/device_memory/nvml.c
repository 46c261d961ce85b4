// Stands in for libnvidia-ml.so.1, with one GPU.
//
//   GPU_MEMORY=B     its size
//   GPU_OTHERS=B     what another process holds
//   GPU_PID_SHIFT=N  pids are reported as those of another namespace
//   GPU_HANG=1       nvmlInit never returns
//   GPU_NO_DRIVER=1  nvmlInit fails
#include "ledger.h"

enum { SUCCESS = 0, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, RESERVED = 300 << 20 };

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned instances[2];
};

static struct ledger *ledger;

int nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    while (setting("GPU_HANG"))
        pause();
    ledger = open_ledger();
    return setting("GPU_NO_DRIVER") ? DRIVER_NOT_LOADED : SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = 1;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = ledger + index;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(struct ledger *device, struct memory *memory)
{
    memory->reserved = RESERVED;
    memory->total = setting("GPU_MEMORY") + RESERVED;
    memory->used = device->bytes + setting("GPU_OTHERS");
    memory->free = setting("GPU_MEMORY") - memory->used;
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct ledger *device, unsigned *count,
                                            struct process *processes)
{
    const unsigned long long bytes = device->bytes;
    *count = bytes ? 2 : 1;
    if (!processes)
        return INSUFFICIENT_SIZE;
    processes[0] = (struct process){.pid = 1, .bytes = setting("GPU_OTHERS")};
    processes[1] = (struct process){.pid = device->pid + setting("GPU_PID_SHIFT"), .bytes = bytes};
    device->readings++;
    return SUCCESS;
}
