// The entry points of an OpenCL layer. The file that includes this defines `install`, which puts its
// own functions into a copy of `next`.
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch next;

static void install(cl_icd_dispatch *own);

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (size_ret)
        *size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_ret,
                   const cl_icd_dispatch **dispatch_ret)
{
    static cl_icd_dispatch own;
    const cl_uint known = sizeof next / sizeof(void *);
    *entries_ret = entries < known ? entries : known;
    memcpy(&next, target, *entries_ret * sizeof(void *));
    own = next;
    install(&own);
    *dispatch_ret = &own;
    return CL_SUCCESS;
}

// Newer loaders skip a layer that lacks these two.
cl_int clInitLayerWithProperties(cl_uint entries, const cl_icd_dispatch *target,
                                 cl_uint *entries_ret, const cl_icd_dispatch **dispatch_ret,
                                 const cl_properties *properties)
{
    (void)properties;
    return clInitLayer(entries, target, entries_ret, dispatch_ret);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
