// Gives the views much to draw at once, under the worst of names: every argument becomes a mark.
// It needs a device of 1 GiB (POCL_MEMORY_LIMIT=1).
#include "../../../clshim/include/clshim.h"
#include "setup.h"

static struct env env;

static void leak_buffer(size_t bytes);
static void leak_event(void);

int main(int argc, char **argv)
{
    env = env_open();
    for (int i = 0; i < 5; i++)
        CHECK(clReleaseProgram(build_program(&env)));
    for (int i = 0; i < 200; i++) {
        if (i % 10 == 0 && i / 10 + 1 < argc)
            clshim_mark(argv[i / 10 + 1]);
        if (i % 20 == 0)
            leak_buffer(64 * MIB);
        leak_event();
        CHECK(clReleaseMemObject(make_buffer(&env, i == 100 ? 128 * MIB : KIB)));
    }
    leak_buffer(4096 * MIB); // refused
    env_close(&env);
    return 0;
}

static void leak_event(void)
{
    clCreateUserEvent(env.context, NULL);
}

#line 7 "$\\bad{$ <img src=x onerror=alert(1)> \033[2J \377.c"
static void leak_buffer(size_t bytes)
{
    clCreateBuffer(env.context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}
