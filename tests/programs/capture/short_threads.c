// Starts argv[1] threads with the smallest stacks, a few at a time. Each makes and frees a buffer.
#include "setup.h"
#include <limits.h>
#include <pthread.h>

enum { AT_ONCE = 20 };

static void *work(void *env)
{
    CHECK(clReleaseMemObject(make_buffer(env, KIB)));
    return NULL;
}

int main(int argc, char **argv)
{
    struct env env = env_open();
    pthread_t threads[AT_ONCE];
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
    for (int left = atoi(argv[argc - 1]); left > 0; left -= AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++)
            CHECK(pthread_create(&threads[i], &small, work, &env));
        for (int i = 0; i < AT_ONCE; i++)
            CHECK(pthread_join(threads[i], NULL));
    }
    env_close(&env);
    return 0;
}
