// Leaks buffers that are smaller than their guard zones, slowly enough for memory to be sampled.
#include "setup.h"
#include <unistd.h>

int main(void)
{
    struct env env = env_open();
    cl_kernel kernel = build_kernel(&env);
    const size_t items = 1024;
    for (int i = 0; i < 1000; i++) {
        cl_mem buffer = make_buffer(&env, items * sizeof(cl_int));
        CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
        CHECK(clFinish(env.queue));
        usleep(300);
    }
    CHECK(clReleaseKernel(kernel));
    env_close(&env);
}
