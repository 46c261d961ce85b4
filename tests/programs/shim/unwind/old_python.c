// Looks like an interpreter from before the shim's time, when linked with -rdynamic.
#include "setup.h"

const char *Py_GetVersion(void)
{
    return "2.7.18 (default)";
}

int main(void)
{
    struct env env = env_open();
    make_buffer(&env, KIB);
    env_close(&env);
    return 0;
}
