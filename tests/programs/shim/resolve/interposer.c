// A user's own preloaded library, which passes one function on.
#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

static __typeof__(clCreateBuffer) *next;

__attribute__((constructor)) static void find_next(void)
{
    next = dlsym(RTLD_NEXT, "clCreateBuffer");
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *err)
{
    puts("interposed");
    return next(context, flags, size, host, err);
}
