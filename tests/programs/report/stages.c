// Each argument names a stage that leaks: through two wrappers, from a launch, or in workers.
#include "setup.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct env env;

static cl_mem create(size_t bytes)
{
    return clCreateBuffer(env.context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static cl_mem allocate(size_t bytes)
{
    return create(bytes);
}

static cl_mem matrix(size_t bytes)
{
    return allocate(bytes);
}

static void small(int rounds)
{
    for (int round = 0; round < rounds; round++)
        matrix(KIB); // SMALL
}

static void large(void)
{
    matrix(100 * MIB);
}

static void launch(const char *name)
{
    const char *source = "kernel void blur(global int *a) {} kernel void sharpen(global int *a) {}";
    cl_program program = clCreateProgramWithSource(env.context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernels[2], kernel = clCreateKernel(program, name, NULL);
    clCreateKernelsInProgram(program, 2, kernels, NULL); // KERNELS
    for (int i = 0; i < 3; i++) {
        const size_t one = 1;
        cl_mem buffer = matrix(i ? 4 * KIB : KIB);
        cl_event event;
        clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
        clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
        clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &one, NULL, 0, NULL, &event); // LAUNCH
    }
    clFinish(env.queue);
    clReleaseKernel(kernels[0]);
    clReleaseKernel(kernels[1]);
    clReleaseProgram(program);
}

// The last of six loses the most.
static void workers(void)
{
    for (int worker = 1; worker <= 6; worker++) {
        if (!fork()) {
            env = env_open();
            matrix(worker == 6 ? 90 * MIB : MIB);
            env_close(&env);
            exit(0);
        }
        wait(NULL);
    }
    exit(0);
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "workers"))
        workers();
    env = env_open();
    for (int i = 1; i < argc; i++) {
        if (!strncmp(argv[i], "small", 5))
            small(atoi(argv[i] + 5));
        else if (!strcmp(argv[i], "large"))
            large();
        else if (!strcmp(argv[i], "first"))
            clCreateBuffer(env.context, CL_MEM_READ_ONLY, KIB, NULL, NULL);
        else if (!strcmp(argv[i], "second"))
            clCreateBuffer(env.context, CL_MEM_WRITE_ONLY, KIB, NULL, NULL);
        else if (!strcmp(argv[i], "failing"))
            matrix(0);
        else if (!strcmp(argv[i], "tidy"))
            clReleaseMemObject(matrix(KIB));
        else
            launch(argv[i]);
    }
    env_close(&env);
    return 0;
}
