// A little of everything that the listings show. mem#1 has the eventful life.
#include "clshim.h"
#include "setup.h"
#include <pthread.h>

static struct env env;
static cl_mem first;

static void launch(cl_kernel kernel)
{
    const size_t items = 16;
    CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    CHECK(clFinish(env.queue));
}

static void *retain(void *unused)
{
    CHECK(clRetainMemObject(first)); // RETAIN
    return unused;
}

static void read_image(void)
{
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    const size_t origin[3] = {0}, region[3] = {4, 2, 1};
    float pixels[4 * 2 * 4];
    cl_mem image = clCreateImage(env.context, 0, &format, &shape, NULL, NULL);
    CHECK(clEnqueueReadImage(env.queue, image, CL_TRUE, origin, region, 0, 0, pixels, 0, 0, 0));
    CHECK(clReleaseMemObject(image));
}

static void wait_for_many(void)
{
    cl_event events[10];
    for (int i = 0; i < 10; i++)
        CHECK(clEnqueueMarkerWithWaitList(env.queue, 0, NULL, &events[i])); // LEAK
    CHECK(clWaitForEvents(10, events));
}

int main(void)
{
    env = env_open();
    cl_kernel kernel = build_kernel(&env);
    first = clCreateBuffer(env.context, 0, KIB, NULL, NULL); // CREATE
    cl_mem second = make_buffer(&env, 2 * KIB);
    pthread_t thread;
    pthread_create(&thread, NULL, retain, NULL);
    pthread_join(thread, NULL);

    CHECK(clSetKernelArg(kernel, 0, sizeof first, &first));
    launch(kernel);
    cl_kernel clone = clCloneKernel(kernel, NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof second, &second));
    launch(kernel);
    launch(clone);

    clshim_mark("half \"way\"\033[31m");
    CHECK(clEnqueueCopyBuffer(env.queue, first, second, 0, 0, 512, 0, NULL, NULL));
    clEnqueueCopyBuffer(env.queue, first, second, 0, 0, MIB, 0, NULL, NULL); // FAILS
    read_image();
    wait_for_many();

    const cl_buffer_region region = {0, 256};
    clCreateSubBuffer(first, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL); // keeps it valid
    CHECK(clReleaseMemObject(first));
    CHECK(clReleaseMemObject(first));
    launch(clone);

    CHECK(clReleaseMemObject(second));
    CHECK(clReleaseKernel(clone));
    CHECK(clReleaseKernel(kernel));
    env_close(&env);
    return 0;
}
