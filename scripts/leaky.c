// The demo's patient: it brightens 200 frames, and has two leaks of the kinds seen in real code.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAMES = 200, PIXELS = 512 * 512, BYTES = PIXELS * sizeof(float) };

static const char *source = "kernel void brighten(global float *p) { p[get_global_id(0)] *= 2; }";
static float pixels[PIXELS];

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "leaky: could not %s: OpenCL error %d\n", what, status);
        exit(1);
    }
}

static void brighten(cl_context context, cl_command_queue queue, cl_kernel kernel, int number)
{
    size_t items = PIXELS;
    cl_int status;
    cl_event done; // never released
    cl_mem frame = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, pixels, &status);
    check(status, "create a frame");
    if (number % 5 == 4)
        return; // skips the frame, and its release too

    clSetKernelArg(kernel, 0, sizeof frame, &frame);
    status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &done);
    check(status, "launch the kernel");
    clEnqueueReadBuffer(queue, frame, CL_TRUE, 0, BYTES, pixels, 1, &done, NULL);
    clReleaseMemObject(frame);
}

static cl_device_id first_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    cl_device_id device = NULL;
    check(clGetPlatformIDs(16, platforms, &count), "find an OpenCL platform");
    for (cl_uint i = 0; i < count && i < 16 && !device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    return device;
}

int main(void)
{
    cl_int status;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL), "build the kernel");
    cl_kernel kernel = clCreateKernel(program, "brighten", NULL);

    for (int number = 0; number < FRAMES; number++)
        brighten(context, queue, kernel, number);

    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    printf("leaky: went through %d frames\n", FRAMES);
    return 0;
}
