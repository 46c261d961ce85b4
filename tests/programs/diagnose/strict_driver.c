// An OpenCL layer with the habits of other drivers than PoCL. It states a limit of 64 MiB without
// enforcing it, even on a negative size, has no fine-grained SVM, and fails the first use of a
// buffer over 32 MiB. It also calls OpenCL itself, through the loader.
#include "layer.h"

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                          size_t *written)
{
    cl_int status = next.clGetDeviceInfo(device, name, size, value, written);
    if (!status && value && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
        *(cl_ulong *)value = 64 << 20;
    if (!status && value && name == CL_DEVICE_SVM_CAPABILITIES)
        *(cl_ulong *)value = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    return status;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    return next.clCreateBuffer(context, flags, size >> 63 ? 1 : size, host, status);
}

static void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    if (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER)
        return NULL;
    return next.clSVMAlloc(context, flags, size, alignment);
}

static cl_int fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                   size_t offset, size_t bytes, cl_uint waits, const cl_event *list, cl_event *event)
{
    size_t size = 0;
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    clRetainCommandQueue(queue);
    if (size > 32 << 20)
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return next.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, bytes, waits, list, event);
}

static void install(cl_icd_dispatch *own)
{
    own->clGetDeviceInfo = device_info;
    own->clCreateBuffer = create_buffer;
    own->clSVMAlloc = svm_alloc;
    own->clEnqueueFillBuffer = fill;
}
