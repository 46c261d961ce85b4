// Replaces blocks of 16 to 1,024 bytes in a pool, and fills each. Prints the time for one of them.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { POOL = 4096, SMALLEST = 16, LARGEST = 1024 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int count, char **arguments)
{
    static void *pool[POOL];
    cl_uint platforms;
    if (count != 2 || clGetPlatformIDs(0, NULL, &platforms)) // sampling starts at the first call
        return 1;
    const long blocks = strtol(arguments[1], NULL, 10);
    uint64_t chance = 1;
    const double start = now_ns();
    for (long i = 0; i < blocks; i++) {
        chance = chance * 6364136223846793005U + 1;
        void **place = &pool[(chance >> 32) % POOL];
        const size_t bytes = SMALLEST + (chance >> 48) % (LARGEST - SMALLEST + 1);
        free(*place);
        *place = memset(malloc(bytes), 1, bytes);
    }
    printf("%.2f ns/block\n", (now_ns() - start) / (double)blocks);
}
