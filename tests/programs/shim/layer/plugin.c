// Leaks one buffer of three, and releases one from a callback.
#include "setup.h"

static void CL_CALLBACK release_other(cl_mem destroyed, void *other)
{
    (void)destroyed;
    CHECK(clReleaseMemObject(other));
}

void work(void)
{
    struct env env = env_open();
    clCreateBuffer(env.context, CL_MEM_READ_WRITE, 3 * KIB, NULL, NULL); // SITE
    cl_mem first = make_buffer(&env, KIB), second = make_buffer(&env, KIB);
    CHECK(clSetMemObjectDestructorCallback(first, release_other, second));
    CHECK(clReleaseMemObject(first));
    env_close(&env);
}
