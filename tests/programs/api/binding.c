// A linked binding, for Python to load. It lets its caller make every mistake.
#include <CL/cl.h>

cl_context make_context(void)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    return clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

void leak_buffer(void)
{
    cl_context context = make_context();
    clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL); // SITE
    clReleaseContext(context);
}

// The buffer keeps the context alive, so the driver survives this.
void release_twice(void)
{
    cl_context context = make_context();
    clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    clReleaseContext(context);
    clReleaseContext(context);
    __asm__(""); // so that the call is no tail call
}
