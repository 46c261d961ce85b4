// A layer whose compiler refuses -cl-kernel-arg-info, as NVIDIA's does for some sources.
#include "layer.h"
#include <string.h>

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *data)
{
    if (options && strstr(options, "-cl-kernel-arg-info"))
        return CL_BUILD_PROGRAM_FAILURE;
    return next.clBuildProgram(program, count, devices, options, notify, data);
}

static void install(cl_icd_dispatch *own)
{
    own->clBuildProgram = build;
}
