// Makes 100 buffers, then ends as argv[1] says inside a call, from a callback of the driver's.
#include "setup.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void CL_CALLBACK end(cl_mem buffer, void *how)
{
    (void)buffer;
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
    if (!strcmp(how, "segv"))
        *(volatile int *)16 = 0;
    if (!strcmp(how, "abort"))
        abort();
    _exit(3);
}

int main(int argc, char **argv)
{
    struct env env = env_open();
    cl_mem last = NULL;
    for (int i = 0; i < 100; i++)
        last = make_buffer(&env, KIB);
    CHECK(clSetMemObjectDestructorCallback(last, end, argv[argc - 1]));
    clReleaseMemObject(last); // SITE
    return 98;
}
