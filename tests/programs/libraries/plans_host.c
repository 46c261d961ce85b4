// Forgets a plan of plans.c, and leaks from three places through two wrappers of its own.
#include <CL/cl.h>
#include <string.h>

struct plan *plan_create(cl_context context, cl_device_id device, size_t bytes);
void plan_run(struct plan *plan);

static cl_context context;

static cl_mem allocate(size_t bytes)
{
    return clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL); // ALLOCATE
}

static cl_mem allocate_floats(size_t count)
{
    return allocate(count * sizeof(float)); // FLOATS
}

int main(int count, char **words)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    if (count > 1 && !strcmp(words[1], "wrappers")) {
        allocate_floats(300); // FIRST
        allocate_floats(200); // SECOND
        allocate_floats(100); // THIRD
    } else {
        struct plan *plan = plan_create(context, device, 4096); // PLAN
        for (int step = 0; step < 3; step++)
            plan_run(plan); // RUN
    }
    clReleaseContext(context);
}
