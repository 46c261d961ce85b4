// Stands for OpenCL on a machine that has none here: just what arm_host.c calls.
#include <stdlib.h>

void *clCreateBuffer(void *context, unsigned long flags, size_t size, void *host, int *status)
{
    *status = 0;
    return malloc(1);
}

int clReleaseMemObject(void *buffer)
{
    free(buffer);
    return 0;
}
