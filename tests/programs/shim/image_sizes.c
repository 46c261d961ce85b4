// Asks for one image: `image_sizes ORDER TYPE WIDTH HEIGHT DEPTH LAYERS LEVELS`. Type 0 asks for it
// through clCreateImage2D. With -DLOADER, this is a loader that grants any image.
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#ifdef LOADER
static char image;

void *clCreateImage(void)
{
    return &image;
}

void *clCreateImage2D(void)
{
    return &image;
}
#else
#include <CL/cl.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    size_t n[8] = {0};
    for (int i = 1; i < argc; i++)
        n[i] = strtoul(argv[i], NULL, 0);
    const cl_image_format format = {n[1], CL_UNORM_INT8};
    const cl_image_desc description = {n[2], n[3], n[4], n[5], n[6], .num_mip_levels = n[7]};
    return !(n[2] ? clCreateImage(NULL, 0, &format, &description, NULL, NULL)
                  : clCreateImage2D(NULL, 0, &format, n[3], n[4], 0, NULL, NULL));
}
#endif
