// A loader with PLATFORMS platforms and nothing else.
int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count)
{
    (void)room, (void)platforms;
    *count = PLATFORMS;
    return 0;
}
