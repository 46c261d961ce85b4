// Pointers into SVM blocks and searches for the largest buffer, as scenario.h describes.
#include "../scenario.h"
#include <sys/mman.h>

static char *new_block(size_t bytes)
{
    return clSVMAlloc(env.context, CL_MEM_READ_WRITE, bytes, 0);
}

static void copy_into_freed(void)
{
    const char data[64] = "";
    char *block = new_block(4 * KIB);
    if (faulty)
        clSVMFree(env.context, block);
    CHECK(clEnqueueSVMMemcpy(env.queue, CL_TRUE, block + KIB, data, sizeof data, 0, NULL, NULL));
    if (!faulty)
        clSVMFree(env.context, block);
}

static void middle_as_argument(void)
{
    const size_t items = 1;
    cl_kernel kernel = build_kernel(&env);
    char *block = new_block(4 * KIB);
    CHECK(clSetKernelArgSVMPointer(kernel, 0, block + KIB));
    if (faulty)
        clSVMFree(env.context, block);
    CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    CHECK(clFinish(env.queue));
    if (!faulty)
        clSVMFree(env.context, block);
    CHECK(clReleaseKernel(kernel));
}

// A block this large is a mapping of its own, so its pages are free to take afterwards.
static void address_reused(void)
{
    char *live = new_block(4 * KIB), *freed = new_block(64 * MIB);
    clSVMFree(env.context, freed);
    char *page = (char *)((size_t)(freed + MIB) & ~(64 * KIB - 1));
    CHECK(mmap(page, 4 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != page);
    CHECK(clEnqueueSVMMemcpy(env.queue, CL_TRUE, live, page, 4 * KIB, 0, NULL, NULL));
    clSVMFree(env.context, live);
}

// The faulty one needs each size for a kernel.
static void rising_sizes(void)
{
    cl_kernel kernel = faulty ? build_kernel(&env) : NULL;
    for (size_t size = MIB; !err; size *= 2) {
        cl_mem buffer = clCreateBuffer(env.context, CL_MEM_READ_ONLY, size, NULL, &err);
        if (buffer && kernel)
            CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        if (buffer)
            CHECK(clReleaseMemObject(buffer));
    }
    if (kernel)
        CHECK(clReleaseKernel(kernel));
}

static void wide_image(void)
{
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 1 << 24, 1 << 10};
    CHECK(clCreateImage(env.context, 0, &format, &shape, NULL, &err) != NULL);
}

// For generous_driver.c. The faulty one has flags and properties that lift no limit.
static void over_the_limit(void)
{
    const cl_mem_flags intel = faulty ? CL_MEM_READ_ONLY : 1 << 23;
    const cl_mem_properties lists[][8] = {
        {0x10001, intel},                                              // CL_MEM_FLAGS_INTEL
        {0x2051, (size_t)env.device, 0, 0x40d7, faulty ? 2 : 1},       // devices; Imagination's
    };
    CHECK(clReleaseMemObject(clCreateBuffer(env.context, intel, 2 * MIB, NULL, NULL)));
    for (int i = 0; i < 2; i++)
        CHECK(clReleaseMemObject(
            clCreateBufferWithProperties(env.context, lists[i], 0, 2 * MIB, NULL, NULL)));
}

// For generous_driver.c. The faulty one puts everything on one device; the other, half on each.
static void fill_devices(void)
{
    cl_platform_id platform;
    cl_device_id devices[2];
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, NULL));
    cl_context other = clCreateContext(NULL, 1, &devices[!faulty], NULL, NULL, NULL);
    cl_mem buffers[6];
    for (int i = 0; i < 6; i++)
        buffers[i] = clCreateBuffer(i < 3 ? env.context : other, 0, MIB, NULL, NULL);
    clEnqueueFillBuffer(env.queue, buffers[0], "", 1, 0, MIB, 0, NULL, NULL);
    for (int i = 0; i < 6; i++)
        CHECK(clReleaseMemObject(buffers[i]));
    CHECK(clReleaseContext(other));
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(copy_into_freed), SCENARIO(middle_as_argument), SCENARIO(address_reused),
        SCENARIO(rising_sizes),    SCENARIO(wide_image),         SCENARIO(over_the_limit),
        SCENARIO(fill_devices),    {0},
    };
    return run_scenario(scenarios, argc, argv);
}
