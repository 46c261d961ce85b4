// A layer that answers profiling queries as rusticl 22 does: 0, 1, 2, 3, on any queue.
#include "layer.h"

static cl_int count_up(cl_event event, cl_profiling_info name, size_t room, void *answer,
                       size_t *written)
{
    *(cl_ulong *)answer = name - CL_PROFILING_COMMAND_QUEUED;
    return CL_SUCCESS;
}

static void install(cl_icd_dispatch *own)
{
    own->clGetEventProfilingInfo = count_up;
}
