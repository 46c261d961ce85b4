// Opens the loader given, leaks a context through it and closes it, as many times as asked.
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

#define FIND(name) ((__typeof__(name) *)dlsym(scope, #name))

int main(int argc, char **argv)
{
    for (int round = 0; round < atoi(argv[2]); round++) {
        void *loader = dlopen(argv[1], RTLD_NOW | (argc > 3 ? RTLD_GLOBAL : RTLD_LOCAL));
        void *scope = argc > 3 ? RTLD_DEFAULT : loader;
        cl_platform_id platform;
        cl_device_id device;
        if (!loader || FIND(clGetPlatformIDs)(1, &platform, NULL) ||
            FIND(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) ||
            !FIND(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL)) // SITE
            return 1;
        dlclose(loader);
    }
    return 0;
}
