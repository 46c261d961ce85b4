// The program behind tests/trace/format-2: enough calls on two threads to fill a few packets.
#include "setup.h"
#include <pthread.h>

static void *churn(void *env)
{
    for (int i = 0; i < 3000; i++)
        CHECK(clReleaseMemObject(make_buffer(env, KIB)));
    return NULL;
}

int main(void)
{
    struct env env = env_open();
    clCreateBuffer(env.context, CL_MEM_READ_WRITE, 3072, NULL, NULL);
    pthread_t other;
    pthread_create(&other, NULL, churn, &env);
    churn(&env);
    pthread_join(other, NULL);
    env_close(&env);
    return 0;
}
