// A layer that answers profiling queries as rusticl 22 does: 0, 1, 2, 3, on any queue.
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch table;

static cl_int count_up(cl_event event, cl_profiling_info name, size_t room, void *answer,
                       size_t *written)
{
    *(cl_ulong *)answer = name - CL_PROFILING_COMMAND_QUEUED;
    return CL_SUCCESS;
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
    table.clGetEventProfilingInfo = count_up;
    *own = &table;
    return CL_SUCCESS;
}
