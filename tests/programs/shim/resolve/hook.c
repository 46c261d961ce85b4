// Another tool's preloaded hook. FIND says how it gets the next function. It looks once, unless
// UNCACHED is defined, and has work left after the call, unless TAIL_CALL is.
#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

#define BY_NEXT(name) dlsym(RTLD_NEXT, name)
#define BY_VERSION(name) dlvsym(RTLD_NEXT, name, "OPENCL_1.0")
#define BY_HANDLE(name) dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name)
// Past any hook of dlsym, as tools do that hook it themselves.
#define BY_LIBC(name)                                                                              \
    ((void *(*)(void *, const char *))dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym"))(RTLD_NEXT,    \
                                                                                     name)

#ifdef UNCACHED
#define NEXT(name) __typeof__(name) *next = FIND(#name)
#else
#define NEXT(name)                                                                                 \
    static __typeof__(name) *next;                                                                 \
    next = next ? next : FIND(#name)
#endif

#ifdef TAIL_CALL
#define PASS_ON(call) return puts(__func__), call
#else
#define PASS_ON(call)                                                                              \
    __auto_type result = call;                                                                     \
    puts(__func__);                                                                                \
    return result
#endif

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    NEXT(clGetPlatformIDs);
    PASS_ON(next(room, platforms, count));
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *err)
{
    NEXT(clCreateBuffer);
    PASS_ON(next(context, flags, size, host, err));
}

cl_int clReleaseMemObject(cl_mem buffer)
{
    NEXT(clReleaseMemObject);
    PASS_ON(next(buffer));
}
