// An OpenCL layer whose devices state 4 MiB, and 1 MiB for one allocation. It grants any buffer,
// whatever its flags and properties, finds every image too wide, and fails every fill with
// CL_OUT_OF_RESOURCES.
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch table;
static __typeof__(table.clGetDeviceInfo) real_info;
static __typeof__(table.clCreateBuffer) real_create;

static cl_int small_device(cl_device_id device, cl_device_info name, size_t size, void *value,
                           size_t *written)
{
    const cl_int status = real_info(device, name, size, value, written);
    if (value && (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE || name == CL_DEVICE_GLOBAL_MEM_SIZE))
        *(cl_ulong *)value = name == CL_DEVICE_GLOBAL_MEM_SIZE ? 4 << 20 : 1 << 20;
    return status;
}

static cl_mem any_flags(cl_context context, cl_mem_flags flags, size_t size, void *host,
                        cl_int *status)
{
    return real_create(context, flags & 0xffff, size, host, status);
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

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *written)
{
    (void)name, (void)size, (void)written;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *count,
                   const cl_icd_dispatch **dispatch)
{
    *count = entries < sizeof table / sizeof(void *) ? entries : sizeof table / sizeof(void *);
    *dispatch = memcpy(&table, target, *count * sizeof(void *));
    real_info = table.clGetDeviceInfo;
    real_create = table.clCreateBuffer;
    table.clGetDeviceInfo = small_device;
    table.clCreateBuffer = any_flags;
    table.clCreateBufferWithProperties = any_properties;
    table.clCreateImage = too_wide;
    table.clEnqueueFillBuffer = (__typeof__(table.clEnqueueFillBuffer))out_of_resources;
    return CL_SUCCESS;
}
