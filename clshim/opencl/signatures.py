"""The names of functions' parameters, as the specification has them, and how to read each.

They serve to show and to judge the arguments of a failed call. functions.table says which
parameters are objects.
"""

import enum

_EVENTS = "num_events_in_wait_list event_wait_list event"
_NOTIFY = "pfn_notify user_data"
_QUERY = "param_name param_value_size param_value param_value_size_ret"
_RECTANGLE = (
    "buffer_origin host_origin region buffer_row_pitch buffer_slice_pitch host_row_pitch "
    "host_slice_pitch ptr"
)
_ROWS = f"""
clGetPlatformIDs num_entries platforms num_platforms
clGetPlatformInfo platform {_QUERY}
clGetDeviceIDs platform device_type num_entries devices num_devices
clGetDeviceInfo device {_QUERY}
clCreateContext properties num_devices devices {_NOTIFY} errcode_ret
clCreateContextFromType properties device_type {_NOTIFY} errcode_ret
clGetContextInfo context {_QUERY}
clCreateCommandQueue context device properties errcode_ret
clCreateCommandQueueWithProperties context device properties errcode_ret
clGetCommandQueueInfo command_queue {_QUERY}
clCreateBuffer context flags size host_ptr errcode_ret
clCreateBufferWithProperties context properties flags size host_ptr errcode_ret
clCreateSubBuffer buffer flags buffer_create_type buffer_create_info errcode_ret
clCreateImage context flags image_format image_desc host_ptr errcode_ret
clCreateImageWithProperties context properties flags image_format image_desc host_ptr errcode_ret
clCreateImage2D context flags image_format image_width image_height image_row_pitch host_ptr
    errcode_ret
clCreateImage3D context flags image_format image_width image_height image_depth image_row_pitch
    image_slice_pitch host_ptr errcode_ret
clGetMemObjectInfo memobj {_QUERY}
clGetImageInfo image {_QUERY}
clSVMAlloc context flags size alignment
clCreateSampler context normalized_coords addressing_mode filter_mode errcode_ret
clCreateProgramWithSource context count strings lengths errcode_ret
clCreateProgramWithBinary context num_devices device_list lengths binaries binary_status errcode_ret
clBuildProgram program num_devices device_list options {_NOTIFY}
clCompileProgram program num_devices device_list options num_input_headers input_headers
    header_include_names {_NOTIFY}
clLinkProgram context num_devices device_list options num_input_programs input_programs {_NOTIFY}
    errcode_ret
clGetProgramInfo program {_QUERY}
clGetProgramBuildInfo program device {_QUERY}
clCreateKernel program kernel_name errcode_ret
clCreateKernelsInProgram program num_kernels kernels num_kernels_ret
clSetKernelArg kernel arg_index arg_size arg_value
clSetKernelArgSVMPointer kernel arg_index arg_value
clGetKernelInfo kernel {_QUERY}
clGetKernelArgInfo kernel arg_index {_QUERY}
clGetKernelWorkGroupInfo kernel device {_QUERY}
clWaitForEvents num_events event_list
clGetEventInfo event {_QUERY}
clSetUserEventStatus event execution_status
clSetEventCallback event command_exec_callback_type {_NOTIFY}
clGetEventProfilingInfo event {_QUERY}
clFlush command_queue
clFinish command_queue
clEnqueueReadBuffer command_queue buffer blocking_read offset size ptr {_EVENTS}
clEnqueueWriteBuffer command_queue buffer blocking_write offset size ptr {_EVENTS}
clEnqueueReadBufferRect command_queue buffer blocking_read {_RECTANGLE} {_EVENTS}
clEnqueueWriteBufferRect command_queue buffer blocking_write {_RECTANGLE} {_EVENTS}
clEnqueueFillBuffer command_queue buffer pattern pattern_size offset size {_EVENTS}
clEnqueueCopyBuffer command_queue src_buffer dst_buffer src_offset dst_offset size {_EVENTS}
clEnqueueCopyBufferRect command_queue src_buffer dst_buffer src_origin dst_origin region
    src_row_pitch src_slice_pitch dst_row_pitch dst_slice_pitch {_EVENTS}
clEnqueueReadImage command_queue image blocking_read origin region row_pitch slice_pitch ptr
    {_EVENTS}
clEnqueueWriteImage command_queue image blocking_write origin region input_row_pitch
    input_slice_pitch ptr {_EVENTS}
clEnqueueFillImage command_queue image fill_color origin region {_EVENTS}
clEnqueueCopyImage command_queue src_image dst_image src_origin dst_origin region {_EVENTS}
clEnqueueCopyImageToBuffer command_queue src_image dst_buffer src_origin region dst_offset {_EVENTS}
clEnqueueCopyBufferToImage command_queue src_buffer dst_image src_offset dst_origin region {_EVENTS}
clEnqueueMapBuffer command_queue buffer blocking_map map_flags offset size {_EVENTS} errcode_ret
clEnqueueMapImage command_queue image blocking_map map_flags origin region image_row_pitch
    image_slice_pitch {_EVENTS} errcode_ret
clEnqueueUnmapMemObject command_queue memobj mapped_ptr {_EVENTS}
clEnqueueMigrateMemObjects command_queue num_mem_objects mem_objects flags {_EVENTS}
clEnqueueNDRangeKernel command_queue kernel work_dim global_work_offset global_work_size
    local_work_size {_EVENTS}
clEnqueueTask command_queue kernel {_EVENTS}
clEnqueueMarkerWithWaitList command_queue {_EVENTS}
clEnqueueBarrierWithWaitList command_queue {_EVENTS}
clEnqueueWaitForEvents command_queue num_events event_list
clEnqueueSVMMemcpy command_queue blocking_copy dst_ptr src_ptr size {_EVENTS}
clEnqueueSVMMemFill command_queue svm_ptr pattern pattern_size size {_EVENTS}
clEnqueueSVMMap command_queue blocking_map flags svm_ptr size {_EVENTS}
clEnqueueSVMUnmap command_queue svm_ptr {_EVENTS}
"""
SIGNATURES = {
    name: tuple(parameters)
    for name, *parameters in map(str.split, _ROWS.replace("\n    ", " ").strip().splitlines())
}


class Pointee(enum.IntEnum):
    """What a parameter points to, where the shim copies that. Never the program's data."""

    WORK_SIZES = 1  # as many as work_dim says
    THREE_SIZES = 2
    HANDLES = 3  # as many as the parameter before says
    TEXT = 4
    BUFFER_REGION = 5
    IMAGE_FORMAT = 6
    IMAGE_DESCRIPTION = 7


POINTEES = {
    name: pointee
    for pointee, names in {
        Pointee.WORK_SIZES: "global_work_offset global_work_size local_work_size",
        Pointee.THREE_SIZES: "origin src_origin dst_origin buffer_origin host_origin region",
        Pointee.HANDLES: "event_wait_list event_list device_list mem_objects input_programs",
        Pointee.TEXT: "options kernel_name",
        Pointee.BUFFER_REGION: "buffer_create_info",
        Pointee.IMAGE_FORMAT: "image_format",
        Pointee.IMAGE_DESCRIPTION: "image_desc",
    }.items()
    for name in names.split()
}

_NARROW = {
    *("addressing_mode", "alignment", "arg_index", "buffer_create_type", "count", "filter_mode"),
    *("command_exec_callback_type", "execution_status", "normalized_coords", "param_name"),
    "work_dim",
}
_COUNTS_BY_POINTER = {
    ("clGetPlatformIDs", "num_platforms"),
    ("clGetDeviceIDs", "num_devices"),
    ("clCreateKernelsInProgram", "num_kernels_ret"),
}


def is_32_bit(function: str, parameter: str) -> bool:
    """The upper half of such an argument's word is undefined."""
    is_narrow = parameter in _NARROW or parameter.startswith(("num_", "blocking_"))
    return is_narrow and (function, parameter) not in _COUNTS_BY_POINTER
