// Reaches hooked functions in each way: linked, looked up, and from a callback. It leaks one
// buffer.
#define _GNU_SOURCE
#include "setup.h"
#include <dlfcn.h>

static void release_other(cl_mem dying, void *other)
{
    (void)dying;
    CHECK(clReleaseMemObject(other));
}

int main(void)
{
    struct env env = env_open();
    void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen("libOpenCL.so.1", RTLD_NOW)};
    for (int i = 0; i < 3; i++) {
        __typeof__(clReleaseMemObject) *release = dlsym(scopes[i], "clReleaseMemObject");
        cl_mem buffer = make_buffer(&env, KIB);
        CHECK(clSetMemObjectDestructorCallback(buffer, release_other, make_buffer(&env, KIB)));
        CHECK(release(buffer));
    }
    cl_int err;
    clCreateBuffer(env.context, CL_MEM_READ_WRITE, KIB, NULL, &err); // SITE
    CHECK(err);
    env_close(&env);
    return 0;
}
