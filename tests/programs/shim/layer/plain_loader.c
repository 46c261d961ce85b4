// Stands for a loader that has no layers.
int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count)
{
    *count = 1;
    return 0;
}
