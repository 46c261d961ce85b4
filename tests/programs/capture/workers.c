// Uses OpenCL correctly, beside a worker that gets into the situation that argv[1] names.
#define _GNU_SOURCE
#include "setup.h"
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, MANY = 100000 };

static void churn(int buffers)
{
    struct env env = env_open();
    for (int i = 0; i < buffers; i++)
        CHECK(clReleaseMemObject(make_buffer(&env, KIB)));
    env_close(&env);
}

static void one_call(void)
{
    cl_uint platforms;
    clGetPlatformIDs(0, NULL, &platforms);
}

static void use_up_descriptors(void)
{
    const struct rlimit few = {64, 64};
    CHECK(setrlimit(RLIMIT_NOFILE, &few));
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    if (!strcmp(how, "retitle")) {
        memset(argv[1], 'x', strlen(how));
    } else if (!strcmp(how, "no-descriptors")) {
        struct env env = env_open();
        use_up_descriptors();
        for (int i = 0; i < MANY; i++)
            CHECK(clReleaseMemObject(make_buffer(&env, KIB)));
        env_close(&env);
        return fcntl(0, F_GETFD) < 0 || wait(NULL) > 0;
    } else if (!strcmp(how, "_Fork")) {
        one_call();
        if (_Fork())
            return 0;
        getchar();
        for (int i = 0; i < 2000; i++)
            one_call();
        return puts("survived") < 0;
    } else if (*how && fork() == 0) {
        if (!strcmp(how, "setuid"))
            CHECK(setuid(NOBODY));
        if (!strcmp(how, "starts-without-descriptors"))
            use_up_descriptors();
        if (!strcmp(how, "moves-folder"))
            CHECK(rename(getenv("CLSHIM_TRACE"), "moved"));
        one_call();
        return !strcmp(how, "moves-folder") ? rename("moved", getenv("CLSHIM_TRACE")) : 0;
    }
    wait(NULL);
    churn(1);
    return 0;
}
