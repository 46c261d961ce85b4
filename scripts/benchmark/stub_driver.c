// A driver that does nothing and shares nothing between threads, so that whatever contention a
// benchmark finds is the tracer's. It has just the functions that api_loop.c calls.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdlib.h>
#include <string.h>

struct object {
    const cl_icd_dispatch *dispatch;
};

static cl_icd_dispatch dispatch;
static struct object platform = {&dispatch}, device = {&dispatch};

static cl_int give(struct object *only, void **list, cl_uint *count)
{
    if (list)
        *list = only;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

cl_int clIcdGetPlatformIDsKHR(cl_uint room, cl_platform_id *list, cl_uint *count)
{
    return give(&platform, (void **)list, count);
}

static cl_int get_devices(void *platform, cl_device_type type, cl_uint room, void **list,
                          cl_uint *count)
{
    return give(&device, list, count);
}

static cl_int get_platform_info(void *platform, cl_uint name, size_t room, char *text, size_t *size)
{
    const char *answer = name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "OpenCL 3.0 stub";
    if (size)
        *size = strlen(answer) + 1;
    if (text && room > strlen(answer))
        strcpy(text, answer);
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    if (!strcmp(name, "clGetPlatformInfo"))
        return get_platform_info;
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : (void *)clIcdGetPlatformIDsKHR;
}

static void *create(cl_int *status)
{
    struct object *object = malloc(sizeof *object);
    object->dispatch = &dispatch;
    if (status)
        *status = CL_SUCCESS;
    return object;
}

// By the position of the status among the arguments.
static void *create_3(void *a, void *b, cl_int *status)
{
    return create(status);
}

static void *create_4(void *a, void *b, void *c, cl_int *status)
{
    return create(status);
}

static void *create_5(void *a, void *b, void *c, void *d, cl_int *status)
{
    return create(status);
}

static void *create_6(void *a, void *b, void *c, void *d, void *e, cl_int *status)
{
    return create(status);
}

static cl_int launch(void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h,
                     void **event)
{
    if (event)
        *event = create(NULL);
    return CL_SUCCESS;
}

static cl_int release(void *object)
{
    free(object);
    return CL_SUCCESS;
}

static cl_int succeed(void)
{
    return CL_SUCCESS;
}

static cl_int refuse(void)
{
    return CL_INVALID_VALUE;
}

static cl_icd_dispatch dispatch = {
    .clGetPlatformInfo = (void *)get_platform_info,
    .clGetDeviceIDs = (void *)get_devices,
    .clGetDeviceInfo = (void *)refuse,
    .clGetContextInfo = (void *)refuse,
    .clCreateContext = (void *)create_6,
    .clCreateCommandQueueWithProperties = (void *)create_4,
    .clCreateProgramWithSource = (void *)create_5,
    .clCreateKernel = (void *)create_3,
    .clCreateBuffer = (void *)create_5,
    .clBuildProgram = (void *)succeed,
    .clSetKernelArg = (void *)succeed,
    .clEnqueueNDRangeKernel = (void *)launch,
    .clEnqueueReadBuffer = (void *)succeed,
    .clFinish = (void *)succeed,
    .clReleaseContext = (void *)release,
    .clReleaseCommandQueue = (void *)release,
    .clReleaseProgram = (void *)release,
    .clReleaseKernel = (void *)release,
    .clReleaseMemObject = (void *)release,
    .clReleaseEvent = (void *)release,
};
