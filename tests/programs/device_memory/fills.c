// fills MODE COUNT BYTES fills buffers on the stand-in GPU. MODE is what becomes of them:
//   leak      they are never released
//   release   each is released at once
//   up-front  all are created first, then filled in turn, and released at the end
#include "setup.h"
#include <string.h>

int main(int argc, char **argv)
{
    static cl_mem buffers[256];
    if (argc != 4)
        return 2;
    const int count = atoi(argv[2]), is_up_front = !strcmp(argv[1], "up-front");
    const size_t bytes = strtoull(argv[3], NULL, 10);
    const cl_int zero = 0;
    struct env env = env_open();
    for (int i = 0; is_up_front && i < count; i++)
        buffers[i] = make_buffer(&env, bytes);
    for (int i = 0; i < count; i++) {
        cl_mem buffer = is_up_front ? buffers[i] : make_buffer(&env, bytes);
        CHECK(clEnqueueFillBuffer(env.queue, buffer, &zero, 4, 0, 4, 0, NULL, NULL));
        CHECK(clFinish(env.queue));
        if (!strcmp(argv[1], "release"))
            CHECK(clReleaseMemObject(buffer));
    }
    for (int i = 0; is_up_front && i < count; i++)
        CHECK(clReleaseMemObject(buffers[i]));
    env_close(&env);
    return 0;
}
