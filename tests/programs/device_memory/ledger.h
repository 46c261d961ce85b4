// What the stand-in GPU holds. The layer writes it and the stand-in NVML reads it, both through
// the file that GPU_LEDGER names.
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct ledger {
    atomic_ullong pid, bytes, readings;
};

static inline unsigned long long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static inline struct ledger *open_ledger(void)
{
    const int file = open(getenv("GPU_LEDGER"), O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof(struct ledger)))
        abort();
    void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return ledger;
}
