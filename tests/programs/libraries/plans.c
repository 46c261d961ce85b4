// A library that owns OpenCL objects, and that leaks an event of its own in each run.
#include <CL/cl.h>
#include <stdlib.h>

struct plan {
    cl_command_queue queue;
    cl_mem input, output;
};

struct plan *plan_create(cl_context context, cl_device_id device, size_t bytes)
{
    struct plan *plan = calloc(1, sizeof *plan);
    clRetainContext(context);
    plan->queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    plan->input = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    plan->output = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    return plan;
}

void plan_run(struct plan *plan)
{
    cl_event done;
    clEnqueueMarkerWithWaitList(plan->queue, 0, NULL, &done);
    clWaitForEvents(1, &done);
}
