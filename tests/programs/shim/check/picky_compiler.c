// A layer whose compiler refuses -cl-kernel-arg-info, as NVIDIA's does for some sources.
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch table;
static const cl_icd_dispatch *driver;

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *data)
{
    if (options && strstr(options, "-cl-kernel-arg-info"))
        return CL_BUILD_PROGRAM_FAILURE;
    return driver->clBuildProgram(program, count, devices, options, notify, data);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *answer, size_t *written)
{
    if (name != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)answer = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *below, cl_uint *own_count,
                   const cl_icd_dispatch **own)
{
    const cl_uint known = sizeof table / sizeof(void *);
    *own_count = count < known ? count : known;
    memcpy(&table, below, *own_count * sizeof(void *));
    driver = below;
    table.clBuildProgram = build;
    *own = &table;
    return CL_SUCCESS;
}
