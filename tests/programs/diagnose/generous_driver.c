// An OpenCL layer whose devices state 4 MiB, and 1 MiB for one allocation. It grants any buffer,
// whatever its flags and properties, finds every image too wide, and fails every fill with
// CL_OUT_OF_RESOURCES.
#include "layer.h"

static cl_int small_device(cl_device_id device, cl_device_info name, size_t size, void *value,
                           size_t *written)
{
    const cl_int status = next.clGetDeviceInfo(device, name, size, value, written);
    if (value && (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE || name == CL_DEVICE_GLOBAL_MEM_SIZE))
        *(cl_ulong *)value = name == CL_DEVICE_GLOBAL_MEM_SIZE ? 4 << 20 : 1 << 20;
    return status;
}

static cl_mem any_flags(cl_context context, cl_mem_flags flags, size_t size, void *host,
                        cl_int *status)
{
    return next.clCreateBuffer(context, flags & 0xffff, size, host, status);
}

static cl_mem any_properties(cl_context context, const cl_mem_properties *properties,
                             cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    (void)properties;
    return any_flags(context, flags, size, host, status);
}

static cl_mem too_wide(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                       const cl_image_desc *shape, void *host, cl_int *status)
{
    (void)context, (void)flags, (void)format, (void)shape, (void)host;
    *status = CL_INVALID_IMAGE_SIZE;
    return NULL;
}

static cl_int out_of_resources(void) { return CL_OUT_OF_RESOURCES; }

static void install(cl_icd_dispatch *own)
{
    own->clGetDeviceInfo = small_device;
    own->clCreateBuffer = any_flags;
    own->clCreateBufferWithProperties = any_properties;
    own->clCreateImage = too_wide;
    own->clEnqueueFillBuffer = (__typeof__(own->clEnqueueFillBuffer))out_of_resources;
}
