// Nothing leaks, but the first stage's buffers are kept while the second stage runs. On a small
// device (DEVICE_MEMORY=67108864) the second stage fails.
#include "setup.h"

enum { PARTS = 3 };
static const size_t BYTES = 15 * MIB, ITEMS = 1024;

static cl_int run(const struct env *env, cl_kernel kernel, cl_mem buffer)
{
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    return clEnqueueNDRangeKernel(env->queue, kernel, 1, NULL, &ITEMS, NULL, 0, NULL, NULL); // USE
}

int main(void)
{
    struct env env = env_open();
    cl_kernel kernel = build_kernel(&env);
    cl_mem inputs[2], outputs[PARTS];
    cl_int err = CL_SUCCESS;
    for (int i = 0; i < 2; i++) {
        inputs[i] = clCreateBuffer(env.context, 0, BYTES, NULL, NULL); // SITE
        CHECK(run(&env, kernel, inputs[i]));
    }
    CHECK(clFinish(env.queue)); // WAIT
#ifdef FIXED
    for (int i = 0; i < 2; i++)
        CHECK(clReleaseMemObject(inputs[i]));
#endif

    for (int i = 0; i < PARTS; i++)
        outputs[i] = clCreateBuffer(env.context, 0, BYTES, NULL, NULL); // OUTPUT
    for (int i = 0; i < PARTS && err == CL_SUCCESS; i++)
        err = run(&env, kernel, outputs[i]);
    CHECK(clFinish(env.queue));

#ifndef FIXED
    for (int i = 0; i < 2; i++)
        CHECK(clReleaseMemObject(inputs[i]));
#endif
    for (int i = 0; i < PARTS; i++)
        CHECK(clReleaseMemObject(outputs[i]));
    CHECK(clReleaseKernel(kernel));
    env_close(&env);
    return err != CL_SUCCESS;
}
