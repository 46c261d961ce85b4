// Leaks from two callers of one helper, and from main. The tests edit copies of it.
#include "setup.h"

static struct env env;

static cl_mem allocate(size_t bytes)
{
    return clCreateBuffer(env.context, CL_MEM_READ_WRITE, bytes, NULL, NULL); // SITE
}

static void load_textures(void)
{
    for (int texture = 0; texture < 5; texture++)
        allocate(KIB);
}

static void load_meshes(void)
{
    for (int mesh = 0; mesh < 3; mesh++)
        allocate(4 * KIB);
}

int main(void)
{
    env = env_open();
    load_textures();
    load_meshes();
    cl_event ready = clCreateUserEvent(env.context, NULL); // ONCE
    clSetUserEventStatus(ready, CL_COMPLETE);
    // more
    env_close(&env);
    return 0;
}
