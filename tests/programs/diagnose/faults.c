// A scenario for each fault of ownership or of a call. The comments mark the lines to blame.
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "../scenario.h"
#include <sys/wait.h>
#include <unistd.h>

static cl_mem view_of(cl_mem buffer, size_t origin, size_t size)
{
    const cl_buffer_region region = {origin, size};
    return clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL); // view_of
}

static cl_int launch(cl_kernel kernel)
{
    const size_t one = 1;
    return clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL); // launch
}

static void leak_once(void)
{
    cl_sampler sampler = clCreateSampler(env.context, 0, CL_ADDRESS_NONE, CL_FILTER_NEAREST, NULL); // leak_once
    if (!faulty)
        CHECK(clReleaseSampler(sampler));
}

static void leak_aliases(void)
{
    cl_mem buffer = make_buffer(&env, MIB);
    for (size_t i = 0; i < 3; i++) {
        cl_mem view = view_of(buffer, i * 4 * KIB, KIB);
        if (!faulty)
            CHECK(clReleaseMemObject(view));
    }
    CHECK(clReleaseMemObject(buffer));
}

static void leak_images(void)
{
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc description = {CL_MEM_OBJECT_IMAGE3D, .image_width = 8, 4, 2};
    for (int i = 0; i < 2; i++) {
        cl_mem image = clCreateImage(env.context, 0, &format, &description, NULL, &err); // leak_images
        size_t size;
        CHECK(clGetMemObjectInfo(image, CL_MEM_SIZE, sizeof size, &size, NULL));
        CHECK(size != 1024);
        if (!faulty)
            CHECK(clReleaseMemObject(image));
    }
}

static void leak_image_over_buffer(void)
{
    cl_mem buffer = make_buffer(&env, MIB);
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc description = {CL_MEM_OBJECT_IMAGE1D_BUFFER, 16, .buffer = buffer};
    cl_mem image = clCreateImage(env.context, 0, &format, &description, NULL, &err); // leak_image_over_buffer
    CHECK(err);
    if (!faulty)
        CHECK(clReleaseMemObject(image));
    CHECK(clReleaseMemObject(buffer));
}

static void leak_kernels_in_program(void)
{
    const char *source = "kernel void a() {} kernel void b() {} kernel void c() {}";
    cl_program program = clCreateProgramWithSource(env.context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernels[8];
    memset(kernels, 1, sizeof kernels);
    CHECK(clCreateKernelsInProgram(program, 8, kernels, NULL)); // leak_kernels_in_program
    for (int i = 0; i < (faulty ? 1 : 3); i++)
        CHECK(clReleaseKernel(kernels[i]));
    CHECK(clReleaseProgram(program));
}

static void leak_sub_device(void)
{
    const cl_device_partition_property one[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 0, 0};
    cl_device_id part;
    CHECK(clCreateSubDevices(env.device, one, 1, &part, NULL)); // leak_sub_device
    CHECK(clRetainDevice(env.device));
    if (!faulty)
        CHECK(clReleaseDevice(part));
}

static void free_blocks(cl_command_queue queue, cl_uint count, void **blocks, void *context)
{
    (void)queue;
    for (cl_uint i = 0; i < count; i++)
        clSVMFree(context, blocks[i]);
}

static void leak_svm(void)
{
    void *blocks[4];
    for (int i = 0; i < 4; i++)
        blocks[i] = clSVMAlloc(env.context, CL_MEM_READ_WRITE, MIB, 0); // leak_svm
    CHECK(clReleaseMemObject(clCreateBuffer(env.context, CL_MEM_USE_HOST_PTR, MIB, blocks[0], NULL)));
    CHECK(clEnqueueSVMFree(env.queue, 1, &blocks[0], NULL, NULL, 0, NULL, NULL));
    CHECK(clEnqueueSVMFree(env.queue, 1, &blocks[1], free_blocks, env.context, 0, NULL, NULL));
    CHECK(clFinish(env.queue));
    if (!faulty)
        free_blocks(NULL, 2, &blocks[2], env.context);
}

static void leak_chained_events(void)
{
    cl_event event;
    CHECK(clEnqueueMarker(env.queue, &event));
    for (int i = 0; i < 5; i++) {
        cl_event before = event;
        CHECK(clEnqueueMarkerWithWaitList(env.queue, 1, &before, &event)); // leak_chained_events
        if (!faulty || !i)
            CHECK(clReleaseEvent(before));
    }
    CHECK(clReleaseEvent(event));
}

// A query gives back a program that the host has released, and it may retain that.
static void leak_borrowed(void)
{
    cl_kernel kernel = build_kernel(&env);
    cl_program program;
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    CHECK(clRetainProgram(program)); // leak_borrowed
    CHECK(clReleaseKernel(kernel));
    if (!faulty)
        CHECK(clReleaseProgram(program));
}

// The view keeps the buffer allocated, so that the driver survives the faults.
static void over_release(void)
{
    cl_mem buffer = make_buffer(&env, MIB), view = view_of(buffer, 0, KIB);
    CHECK(clReleaseMemObject(buffer));
    if (faulty) {
        clReleaseMemObject(buffer); // over_release
        _exit(0);
    }
    CHECK(clReleaseMemObject(view));
}

static void use_after_release(void)
{
    cl_mem buffer = make_buffer(&env, MIB), view = view_of(buffer, 0, KIB);
    CHECK(clReleaseMemObject(buffer));
    int value;
    for (int i = 0; i < 2; i++)
        clEnqueueReadBuffer(env.queue, faulty ? buffer : view, 1, 0, 4, &value, 0, NULL, NULL); // use_after_release
    CHECK(clReleaseMemObject(view));
}

static void use_that_crashes(void)
{
    cl_event event = clCreateUserEvent(env.context, NULL);
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
    CHECK(clReleaseEvent(event));
    if (faulty) {
        *(void *volatile *)event = NULL; // so that the loader is sure to crash
        clWaitForEvents(1, &event); // use_that_crashes
    }
}

static void released_argument(void)
{
    cl_kernel kernel = build_kernel(&env);
    cl_mem buffer = make_buffer(&env, MIB), view = view_of(buffer, 0, KIB);
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(launch(kernel));
    CHECK(clReleaseMemObject(buffer));
    if (!faulty)
        CHECK(clSetKernelArg(kernel, 0, sizeof view, &view));
    CHECK(launch(kernel));
    CHECK(clReleaseMemObject(view));
    CHECK(clReleaseKernel(kernel));
}

static void open_mappings(void)
{
    cl_mem buffer = make_buffer(&env, MIB);
    const size_t offsets[] = {0, 2 * KIB, 2 * KIB, 64 * KIB};
    for (int i = 0; i < 4; i++) {
        void *host = clEnqueueMapBuffer(env.queue, buffer, 1, CL_MAP_READ, offsets[i], 4 * KIB, 0, NULL, NULL, NULL); // open_mappings
        if (!faulty || i == 1)
            CHECK(clEnqueueUnmapMemObject(env.queue, buffer, host, 0, NULL, NULL));
    }
    CHECK(clReleaseMemObject(buffer));
}

static void open_svm_mapping(void)
{
    char *block = clSVMAlloc(env.context, CL_MEM_READ_WRITE, MIB, 0);
    CHECK(clEnqueueSVMMap(env.queue, 1, CL_MAP_READ, block, KIB, 0, NULL, NULL)); // open_svm_mapping
    if (!faulty)
        CHECK(clEnqueueSVMUnmap(env.queue, block, 0, NULL, NULL));
    CHECK(clFinish(env.queue));
    clSVMFree(env.context, block);
}

static void try_svm(cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    void *block = clSVMAlloc(env.context, faulty ? flags : 0, faulty ? size : KIB, faulty ? alignment : 0); // try_svm
    clSVMFree(env.context, block);
}

static void svm_size_0(void)
{
    try_svm(0, 0, 0);
}

static void svm_alignment(void)
{
    try_svm(0, KIB, 24);
}

static void svm_flags(void)
{
    try_svm(CL_MEM_SVM_ATOMICS, KIB, 0);
}

static void too_large(void)
{
    cl_mem buffer = NULL;
    for (size_t size = MIB << 20; !buffer; size = faulty ? 0 : size / 2) {
        if (!size)
            return;
        buffer = clCreateBuffer(env.context, 0, size, NULL, NULL); // too_large
    }
    CHECK(clReleaseMemObject(buffer));
}

// The next five need strict_driver.c.
static void over_limit(void)
{
    CHECK(clReleaseMemObject(clCreateBuffer(env.context, 0, (faulty ? 160 : 64) * MIB, NULL, NULL))); // over_limit
}

static void granted_overflow(void)
{
    const int bytes = faulty ? -1378967296 : 4096;
    CHECK(clReleaseMemObject(clCreateBuffer(env.context, 0, bytes, NULL, NULL))); // granted_overflow
}

static void granted_negative(void)
{
    const long bytes = faulty ? -(1L << 40) : 4096;
    CHECK(clReleaseMemObject(clCreateBuffer(env.context, 0, bytes, NULL, NULL))); // granted_negative
}

static void first_use(void)
{
    cl_mem buffer = make_buffer(&env, (faulty ? 48 : 8) * MIB);
    clEnqueueFillBuffer(env.queue, buffer, "", 1, 0, KIB, 0, NULL, NULL); // first_use
    CHECK(clReleaseMemObject(buffer));
}

static void svm_unsupported(void)
{
    try_svm(CL_MEM_SVM_FINE_GRAIN_BUFFER, KIB, 0);
}

static void failed_call(void)
{
    cl_kernel kernel = build_kernel(&env);
    for (int i = 0; faulty && i < 3; i++)
        launch(kernel);
    cl_device_id none;
    clGetDeviceInfo(env.device, 0x7fff, sizeof none, &none, NULL);
    clReleaseEvent(NULL);
    CHECK(clReleaseKernel(kernel));
}

static void rebuild(void)
{
    const char *source = "kernel void k(global int *v) { *v = N; }";
    cl_program first = clCreateProgramWithSource(env.context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(first, 0, NULL, "-DN=0", NULL, NULL));
    CHECK(clReleaseProgram(first));
    for (int i = 0; i < 5; i++) {
        char options[16];
        snprintf(options, sizeof options, "-DN=%d", faulty ? 0 : i);
        cl_program program = clCreateProgramWithSource(env.context, 1, &source, NULL, NULL);
        CHECK(clBuildProgram(program, 0, NULL, options, NULL, NULL)); // rebuild
        CHECK(clReleaseProgram(program));
    }
}

static void use_after_fork(void)
{
    cl_mem buffer = make_buffer(&env, MIB);
    if (!fork()) {
        if (faulty)
            clReleaseMemObject(buffer); // use_after_fork
        _exit(0);
    }
    wait(NULL);
    CHECK(clReleaseMemObject(buffer));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(leak_once), SCENARIO(leak_aliases), SCENARIO(leak_images),
        SCENARIO(leak_image_over_buffer), SCENARIO(leak_kernels_in_program),
        SCENARIO(leak_sub_device), SCENARIO(leak_svm), SCENARIO(leak_chained_events),
        SCENARIO(leak_borrowed), SCENARIO(over_release), SCENARIO(use_after_release),
        SCENARIO(use_that_crashes), SCENARIO(released_argument), SCENARIO(open_mappings),
        SCENARIO(open_svm_mapping), SCENARIO(svm_size_0), SCENARIO(svm_alignment),
        SCENARIO(svm_flags), SCENARIO(too_large), SCENARIO(over_limit), SCENARIO(first_use),
        SCENARIO(svm_unsupported), SCENARIO(failed_call), SCENARIO(rebuild),
        SCENARIO(use_after_fork), SCENARIO(granted_overflow), SCENARIO(granted_negative), {0},
    };
    return run_scenario(scenarios, argc, argv);
}
