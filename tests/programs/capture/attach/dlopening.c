// Opens OpenCL with dlopen at the first line of input, and leaks a context for each.
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    __typeof__(clCreateContextFromType) *create = NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin); puts("ok")) {
        if (!create)
            create = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clCreateContextFromType");
        create(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL); // SITE
    }
    puts("done");
    return 0;
}
