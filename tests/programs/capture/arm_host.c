// Leaks as many of its 5,000 buffers as its argument says. It needs no OpenCL headers.
#include <stdlib.h>

void *clCreateBuffer(void *context, unsigned long flags, size_t size, void *host, int *status);
int clReleaseMemObject(void *buffer);

int main(int argc, char **argv)
{
    for (int i = 0, status; i < 5000; i++) {
        void *buffer = clCreateBuffer(NULL, 1, 1024, NULL, &status); // SITE
        if (i >= atoi(argv[1]))
            clReleaseMemObject(buffer);
    }
    return 0;
}
