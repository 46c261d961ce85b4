#include "hook/driver_facts.h"

#include "hash.h"
#include "hook/layer.h"
#include "write/notes.h"

#include <stdlib.h>

enum {
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101f,
    CL_DEVICE_NAME = 0x102b,
    CL_DEVICE_VERSION = 0x102f,
    CL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    CL_DEVICE_SVM_CAPABILITIES = 0x1053,
    CL_CONTEXT_DEVICES = 0x1081,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
};
enum { MOST_DEVICES = 64, LONGEST_NAME = 512 };

typedef int32_t query_function(word object, uint32_t query, size_t room, void *answer,
                               size_t *written);

// Finds a query function in the ICD loader that served the call.
static query_function *find_query(const struct call *call, const char *name)
{
    return (query_function *)function_beside(name, call->real);
}

static void query_text(query_function *get_info, word object, uint32_t query, char *text,
                       size_t room)
{
    char whole[LONGEST_NAME] = "";
    if (!get_info(object, query, sizeof whole - 1, whole, NULL))
        memcpy(text, whole, strnlen(whole, room - 1));
}

static void describe_device(query_function *get_info, word device, struct device_facts *facts)
{
    facts->handle = device;
    get_info(device, CL_DEVICE_TYPE, sizeof(uint64_t), &facts->type, NULL);
    get_info(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(uint64_t), &facts->max_allocation, NULL);
    get_info(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(uint64_t), &facts->global_memory, NULL);
    get_info(device, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(uint32_t), &facts->shares_host_memory,
             NULL);
    query_text(get_info, device, CL_DEVICE_NAME, facts->name, sizeof facts->name);
    query_text(get_info, device, CL_DEVICE_VERSION, facts->version, sizeof facts->version);
    // An older driver would report the unknown query to the program's error callback.
    if (strncmp(facts->version, "OpenCL 1.", strlen("OpenCL 1.")) != 0)
        get_info(device, CL_DEVICE_SVM_CAPABILITIES, sizeof(uint64_t), &facts->svm_capabilities,
                 NULL);
}

uint32_t describe_devices(const struct call *call, word context)
{
    query_function *get_context_info = find_query(call, "clGetContextInfo");
    query_function *get_device_info = find_query(call, "clGetDeviceInfo");
    word devices[MOST_DEVICES];
    size_t bytes = 0;
    if (!get_context_info || !get_device_info ||
        get_context_info(context, CL_CONTEXT_DEVICES, 0, NULL, &bytes) || bytes < sizeof *devices ||
        bytes > sizeof devices ||
        get_context_info(context, CL_CONTEXT_DEVICES, bytes, devices, NULL))
        return 0;

    const size_t count = bytes / sizeof *devices;
    struct device_facts *facts = calloc(count, sizeof *facts);
    if (!facts)
        return 0;
    for (size_t i = 0; i < count; i++)
        describe_device(get_device_info, devices[i], &facts[i]);
    const uint64_t hash = hash_bytes(NOTE_DEVICES, facts, count * sizeof *facts);
    uint32_t id = note_find(hash);
    if (!id)
        id = note_define(call->thread, NOTE_DEVICES, hash, 0, facts, count * sizeof *facts);
    free(facts);
    return id;
}

uint32_t describe_kernel(const struct call *call, word kernel)
{
    query_function *get_info = find_query(call, "clGetKernelInfo");
    char name[LONGEST_NAME] = "";
    if (get_info)
        query_text(get_info, kernel, CL_KERNEL_FUNCTION_NAME, name, sizeof name);
    return name[0] ? note_text(call->thread, name) : 0;
}
