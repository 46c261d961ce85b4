// Uses most kinds of object and operand. Its one fault is a leaked buffer of 3 KiB.
#include "setup.h"

static void launch_and_map(const struct env *env, cl_kernel kernel, cl_mem buffer)
{
    const size_t items = 64;
    cl_int err;
    cl_event done;
    CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    CHECK(clEnqueueNDRangeKernel(env->queue, kernel, 1, NULL, &items, NULL, 0, NULL, &done));
    void *mapped =
        clEnqueueMapBuffer(env->queue, buffer, CL_TRUE, CL_MAP_READ, 0, KIB, 1, &done, NULL, &err);
    CHECK(err);
    CHECK(clEnqueueUnmapMemObject(env->queue, buffer, mapped, 0, NULL, NULL));
    CHECK(clFinish(env->queue));
    CHECK(clReleaseEvent(done));
}

static cl_mem make_image(const struct env *env)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    cl_int err;
    cl_mem image = clCreateImage(env->context, CL_MEM_READ_ONLY, &format, &shape, NULL, &err);
    CHECK(err);
    return image;
}

int main(void)
{
    struct env env = env_open();
    cl_kernel kernel = build_kernel(&env);
    make_buffer(&env, 3 * KIB); // SITE

    for (int round = 0; round < 8; round++) {
        const cl_buffer_region region = {0, 2 * KIB};
        cl_int err;
        cl_mem whole = make_buffer(&env, 4 * KIB);
        cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &err);
        CHECK(err);
        CHECK(clReleaseMemObject(whole));
        CHECK(clRetainMemObject(part));
        launch_and_map(&env, kernel, part);
        CHECK(clReleaseMemObject(part));
        CHECK(clReleaseMemObject(part));
    }

    CHECK(clReleaseMemObject(make_image(&env)));
    clSVMFree(env.context, clSVMAlloc(env.context, CL_MEM_READ_WRITE, KIB, 0));
    CHECK(clReleaseKernel(kernel));
    env_close(&env);
    return 0;
}
