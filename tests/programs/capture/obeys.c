// A correct program that a test steers, a line at a time. It answers each line with one of its own.
//
//   churn N    create and release N buffers
//   touch N    take N MiB of host memory
//   catch N    count signal N from now on
//   caught N   wait for N signals, and a while for any more; answer with the count
//   exec       become `sleep 0.3`
#include "setup.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t signals;
static void *volatile kept;

static void count(int number)
{
    (void)number;
    signals++;
}

static long obey(const struct env *env, const char *order, long number)
{
    if (!strcmp(order, "churn"))
        for (long i = 0; i < number; i++)
            CHECK(clReleaseMemObject(make_buffer(env, KIB)));
    if (!strcmp(order, "touch"))
        kept = memset(malloc(number * MIB), 1, number * MIB);
    if (!strcmp(order, "catch"))
        signal((int)number, count);
    if (!strcmp(order, "caught")) {
        while (signals < number)
            usleep(1000);
        for (int i = 0; i < 30; i++)
            usleep(10000);
        return signals;
    }
    if (!strcmp(order, "exec"))
        execlp("sleep", "sleep", "0.3", NULL);
    return number;
}

int main(void)
{
    struct env env = env_open();
    cl_mem held = make_buffer(&env, MIB);
    char line[64], order[16];
    long number = 0;
    setlinebuf(stdout);
    printf("%d\n", getpid());
    while (fgets(line, sizeof line, stdin) && sscanf(line, "%15s %ld", order, &number) > 0)
        printf("%ld\n", obey(&env, order, number));
    CHECK(clReleaseMemObject(held));
    env_close(&env);
    return 0;
}
