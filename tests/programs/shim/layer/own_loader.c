// A program with a small loader linked in, for PoCL alone. With -DNO_LAYERS it has no layers.
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <stdlib.h>

static cl_icd_dispatch dispatch;

static cl_platform_id load(void)
{
    void *(*find)(const char *) =
        dlsym(dlopen("libpocl.so.2", RTLD_NOW), "clGetExtensionFunctionAddress");
    cl_platform_id platform;
    ((clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
    const cl_icd_dispatch *table = *(const cl_icd_dispatch **)platform;
#ifndef NO_LAYERS
    const char *layer = getenv("OPENCL_LAYERS");
    cl_int (*start)(cl_uint, const void *, cl_uint *, const void *) =
        layer ? dlsym(dlopen(layer, RTLD_NOW), "clInitLayer") : NULL;
    cl_uint count;
    if (layer && start(sizeof dispatch / sizeof(void *), table, &count, &table))
        abort();
#endif
    dispatch = *table;
    return platform;
}

__attribute__((noinline)) cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size,
                                                void *host, cl_int *status)
{
    return dispatch.clCreateBuffer(context, flags, size, host, status);
}

int main(void)
{
    cl_device_id device;
    const cl_platform_id platform = load();
    dispatch.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = dispatch.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    clCreateBuffer(context, CL_MEM_READ_WRITE, 3072, NULL, NULL); // SITE
    return dispatch.clReleaseContext(context);
}
