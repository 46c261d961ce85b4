// Waits for its input to end at the last moment of exit, after every destructor, and only then
// releases its objects. It gets there as the C library flushes a stream.
#define _GNU_SOURCE
#include "setup.h"

#include <unistd.h>

static ssize_t wait_and_release(void *env, const char *bytes, size_t size)
{
    char input;
    if (write(STDOUT_FILENO, bytes, size) < 0 || read(STDIN_FILENO, &input, 1) < 0)
        return -1;
    env_close(env);
    return (ssize_t)size;
}

int main(void)
{
    static struct env env;
    env = env_open();
    fputs("exiting\n", fopencookie(&env, "w", (cookie_io_functions_t){.write = wait_and_release}));
    return 0;
}
