// Makes a context for each job, and never releases it: leaks_contexts [JOBS [SECONDS]].
// With SECONDS it lingers at the end, so that nvidia-smi can look at it.
#include "setup.h"
#include <unistd.h>

static void run_job(cl_device_id device)
{
    cl_int err;
    struct env env = {.device = device};
    env.context = clCreateContext(NULL, 1, &device, NULL, NULL, &err);
    CHECK(err);
    env.queue = clCreateCommandQueueWithProperties(env.context, device, NULL, &err);
    CHECK(err);
    const cl_int zero = 0;
    cl_mem scratch = make_buffer(&env, 16 * MIB);
    CHECK(clEnqueueFillBuffer(env.queue, scratch, &zero, sizeof zero, 0, 16 * MIB, 0, NULL, NULL));
    CHECK(clFinish(env.queue));
    CHECK(clReleaseMemObject(scratch));
    CHECK(clReleaseCommandQueue(env.queue));
}

int main(int argc, char **argv)
{
    const int jobs = argc > 1 ? atoi(argv[1]) : 4;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    for (int job = 0; job < jobs; job++)
        run_job(device);
    if (argc > 2) {
        puts("done");
        fflush(stdout);
        sleep(atoi(argv[2]));
    }
    return 0;
}
