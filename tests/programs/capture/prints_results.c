// Prints what calls return, and what they leave in out-parameters and errno.
#include "setup.h"
#include <errno.h>

static void show(const char *what, long result, long written)
{
    printf("%s: %ld %ld, errno %d\n", what, result, written, errno);
    errno = EDOM;
}

int main(void)
{
    struct env env = env_open();
    cl_int status = 1;
    errno = EDOM;

    cl_mem buffer = clCreateBuffer(env.context, 0, 0, NULL, &status);
    show("an empty buffer", buffer != NULL, status);
    show("the same, with no status", clCreateBuffer(env.context, 0, 0, NULL, NULL) != NULL, 0);
    buffer = clCreateBuffer(env.context, 0, KIB, NULL, &status);
    show("a buffer", buffer != NULL, status);

    char bytes[8];
    cl_event event = (cl_event)0x1234;
    status = clEnqueueReadBuffer(env.queue, buffer, CL_TRUE, MIB, 8, bytes, 0, NULL, &event);
    show("a read past the end", status, (long)event);

    long changes = 0;
    for (int i = 0; i < 200000; i++) { // enough for the trace to grow, or fail to
        errno = EDOM;
        CHECK(clRetainMemObject(buffer));
        CHECK(clReleaseMemObject(buffer));
        changes += errno != EDOM;
    }
    show("changes to errno", changes, 0);

    CHECK(clReleaseMemObject(buffer));
    env_close(&env);
    return 0;
}
