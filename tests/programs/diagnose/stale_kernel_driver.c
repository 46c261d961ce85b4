// With -DDRIVER, a driver that refuses every argument, whatever the handle, and prints when it is
// asked about a kernel. Without, a program that sets an argument on a live kernel, on a released
// one, and on a live one in a forked child.
#include <CL/cl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef DRIVER
cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    static size_t next;
    return (cl_kernel)(next += 4096);
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    return CL_SUCCESS;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    return CL_INVALID_ARG_INDEX;
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info name, size_t room, void *answer, size_t *n)
{
    if (name == CL_KERNEL_CONTEXT)
        puts("asked");
    return CL_INVALID_VALUE;
}
#else
int main(void)
{
    setbuf(stdout, NULL);
    cl_kernel kernel = clCreateKernel(NULL, "k", NULL);
    puts("live");
    clSetKernelArg(kernel, 0, 0, NULL);
    clReleaseKernel(kernel);
    puts("stale");
    clSetKernelArg(kernel, 0, 0, NULL);
    kernel = clCreateKernel(NULL, "k", NULL);
    if (!fork()) {
        puts("forked");
        clSetKernelArg(kernel, 0, 0, NULL);
        _exit(0);
    }
    wait(NULL);
}
#endif
