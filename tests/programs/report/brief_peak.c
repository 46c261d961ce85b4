// Holds 64 MiB for one call among 400,000.
#include "setup.h"

int main(void)
{
    struct env env = env_open();
    for (int i = 0; i < 200000; i++)
        CHECK(clReleaseMemObject(make_buffer(&env, i == 150000 ? 64 * MIB : KIB)));
    env_close(&env);
    return 0;
}
