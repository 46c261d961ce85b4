// USM and command buffers, through pointers. It needs PoCL 7 and headers as new.
#define CL_ENABLE_BETA_EXTENSIONS
#include "../../scenario.h"
#include <CL/cl_ext.h>

static void *find(const char *name)
{
    cl_platform_id platform;
    CHECK(clGetDeviceInfo(env.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    CHECK(!function);
    return function;
}

#define CALL(name) ((name##_fn)find(#name))

static void usm(void)
{
    void *blocks[] = {
        CALL(clHostMemAllocINTEL)(env.context, NULL, KIB, 0, NULL),
        CALL(clDeviceMemAllocINTEL)(env.context, env.device, NULL, MIB, 0, NULL), // usm
        CALL(clSharedMemAllocINTEL)(env.context, env.device, NULL, KIB, 0, &err),
    };
    cl_event event;
    CHECK(CALL(clEnqueueMemcpyINTEL)(env.queue, 1, blocks[0], blocks[2], KIB, 0, NULL, &event));
    CHECK(clReleaseEvent(event));
    CHECK(CALL(clMemFreeINTEL)(env.context, blocks[0]));
    CHECK(CALL(clMemBlockingFreeINTEL)(env.context, blocks[2]));
    if (!faulty)
        CHECK(CALL(clMemFreeINTEL)(env.context, blocks[1]));
}

static void command_buffer(void)
{
    cl_mem from = make_buffer(&env, MIB), to = make_buffer(&env, MIB);
    cl_command_buffer_khr commands = CALL(clCreateCommandBufferKHR)(1, &env.queue, NULL, &err); // command_buffer
    CHECK(err);
    const size_t origin[3] = {0}, region[3] = {16, 1, 1};
    cl_sync_point_khr point = 0;
    CHECK(CALL(clCommandCopyBufferRectKHR)(commands, NULL, NULL, from, to, origin, origin, region, 0, 0, 0, 0, 0, NULL, &point, NULL));
    CHECK(!point);
    CHECK(CALL(clFinalizeCommandBufferKHR)(commands));
    cl_event event;
    CHECK(CALL(clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, &event));
    CHECK(clWaitForEvents(1, &event));
    CHECK(clReleaseEvent(event));
    CHECK(clReleaseMemObject(from));
    CHECK(clReleaseMemObject(to));
    if (!faulty)
        CHECK(CALL(clReleaseCommandBufferKHR)(commands));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {SCENARIO(usm), SCENARIO(command_buffer), {0}};
    return run_scenario(scenarios, argc, argv);
}
