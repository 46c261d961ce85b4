// What the driver is asked after a call has failed. It is asked only about handles that are known
// to be live. A query that may fail is made only where no error callback would hear of it.
#include "hook/driver_facts.h"
#include "hook/failures.h"
#include "hook/instruments.h"
#include "hook/live_handles.h"
#include "hook/parameters.h"

#include <stdlib.h>

enum {
    CL_OUT_OF_RESOURCES = -5,
    CL_IMAGE_FORMAT_NOT_SUPPORTED = -10,
    CL_BUILD_PROGRAM_FAILURE = -11,
    CL_COMPILE_PROGRAM_FAILURE = -15,
    CL_LINK_PROGRAM_FAILURE = -17,
    CL_INVALID_VALUE = -30,
    CL_INVALID_MEM_OBJECT = -38,
    CL_INVALID_IMAGE_FORMAT_DESCRIPTOR = -39,
    CL_INVALID_SAMPLER = -41,
    CL_INVALID_BUILD_OPTIONS = -43,
    CL_INVALID_PROGRAM_EXECUTABLE = -45,
    CL_INVALID_KERNEL_NAME = -46,
    CL_INVALID_ARG_INDEX = -49,
    CL_INVALID_WORK_ITEM_SIZE = -55,
    CL_INVALID_OPERATION = -59, // PoCL's word for an unsupported image
    CL_INVALID_COMPILER_OPTIONS = -66,
    CL_INVALID_LINKER_OPTIONS = -67,

    CL_DEVICE_VERSION = 0x102f,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_MEM_OBJECT_IMAGE2D = 0x10f1,
    CL_MEM_OBJECT_IMAGE3D = 0x10f2,
    CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10f6,
    CL_PROGRAM_DEVICES = 0x1163,
    CL_PROGRAM_SOURCE = 0x1164,
    CL_PROGRAM_KERNEL_NAMES = 0x1168,
    CL_PROGRAM_BUILD_STATUS = 0x1181,
    CL_PROGRAM_BUILD_OPTIONS = 0x1182,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_NUM_ARGS = 0x1191,
    CL_KERNEL_CONTEXT = 0x1193,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11b0,
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE = 0x11b1,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11b2,
    CL_BUILD_NONE = -1,
    CL_BUILD_ERROR = -2,
    ACCESS_FLAGS = 7,
};
enum { LONGEST_SECTION = 8 << 10, MOST_FORMATS = 512 };

// A query about an object, or about an object on one device.
struct question {
    const char *function;
    word object, device;
};

static bool ask(const struct failure *failure, struct question about, uint32_t query, size_t room,
                void *answer, size_t *written)
{
    typedef int32_t device_query(word, word, uint32_t, size_t, void *, size_t *);
    query_function *function = find_query(failure->call, about.function);
    if (function && about.device)
        return !((device_query *)(void *)function)(about.object, about.device, query, room, answer,
                                                   written);
    return function && !function(about.object, query, room, answer, written);
}

static word ask_word(const struct failure *failure, struct question about, uint32_t query)
{
    word answer = 0;
    return ask(failure, about, query, sizeof answer, &answer, NULL) ? answer : 0;
}

// An answer of any length, with a word of zeros after it, for the caller to free. Or NULL.
static void *ask_whole(const struct failure *failure, struct question about, uint32_t query)
{
    size_t bytes = 0;
    char *answer =
        ask(failure, about, query, 0, NULL, &bytes) ? calloc(bytes + sizeof(word), 1) : 0;
    if (answer && bytes && !ask(failure, about, query, bytes, answer, NULL)) {
        free(answer);
        return NULL;
    }
    return answer;
}

static struct question program_info(word program)
{
    return (struct question){"clGetProgramInfo", program, 0};
}

static struct question build_info(word program, word device)
{
    return (struct question){"clGetProgramBuildInfo", program, device};
}

static int32_t build_status(const struct failure *failure, word program, word device)
{
    int32_t status = CL_BUILD_NONE;
    ask(failure, build_info(program, device), CL_PROGRAM_BUILD_STATUS, sizeof status, &status,
        NULL);
    return status;
}

// `wanted`, or with 0 any device, if the program is built for it. Otherwise 0.
static word built_device(const struct failure *failure, word program, word wanted)
{
    word *devices = ask_whole(failure, program_info(program), CL_PROGRAM_DEVICES), found = 0;
    for (const word *device = devices; device && *device && !found; device++)
        if ((!wanted || *device == wanted) && !build_status(failure, program, *device))
            found = *device;
    free(devices);
    return found;
}

static bool has_opencl_1_2(const struct failure *failure, word device)
{
    char *version =
        ask_whole(failure, (struct question){"clGetDeviceInfo", device, 0}, CL_DEVICE_VERSION);
    const bool has = version && strcmp(version, "OpenCL 1.2") >= 0;
    free(version);
    return has;
}

// Warnings must not crowd out the first error.
static void add_log(struct failure *failure, const char *log)
{
    const char *error = strlen(log) > LONGEST_SECTION ? strcasestr(log, "error:") : NULL;
    const char *line = error ? memrchr(log, '\n', (size_t)(error - log)) : NULL;
    const char *start = line ? line + 1 : log;
    failure_add(failure, SECTION_BUILD_LOG, start, strlen(start), LONGEST_SECTION);
}

// The status and the log of the first device whose build failed, or else of the first device.
static void add_build(struct failure *failure, word program)
{
    word *devices = ask_whole(failure, program_info(program), CL_PROGRAM_DEVICES);
    const word *failed = devices;
    while (failed && *failed && build_status(failure, program, *failed) != CL_BUILD_ERROR)
        failed++;
    if (devices && *devices) {
        const word device = *failed ? *failed : *devices;
        const int32_t status = build_status(failure, program, device);
        failure_add(failure, SECTION_BUILD_STATUS, &status, sizeof status, sizeof status);
        char *log = status == CL_BUILD_NONE
                        ? NULL
                        : ask_whole(failure, build_info(program, device), CL_PROGRAM_BUILD_LOG);
        if (log)
            add_log(failure, log);
        free(log);
    }
    free(devices);
}

static void add_kernel_names(struct failure *failure, word program)
{
    const word device = built_device(failure, program, 0);
    char *names = device && has_opencl_1_2(failure, device)
                      ? ask_whole(failure, program_info(program), CL_PROGRAM_KERNEL_NAMES)
                      : NULL;
    if (names)
        failure_add(failure, SECTION_KERNEL_NAMES, names, strlen(names), LONGEST_SECTION);
    free(names);
}

// Only for such a program must a driver answer clGetKernelArgInfo.
static bool keeps_parameters(const struct failure *failure, word program, word device)
{
    size_t source_bytes = 0;
    char *options = ask_whole(failure, build_info(program, device), CL_PROGRAM_BUILD_OPTIONS);
    const bool keeps =
        options && strstr(options, "-cl-kernel-arg-info") &&
        ask(failure, program_info(program), CL_PROGRAM_SOURCE, 0, NULL, &source_bytes) &&
        source_bytes > 1;
    free(options);
    return keeps;
}

static int32_t ask_about_parameter(const void *get_info, word kernel, uint32_t index,
                                   uint32_t query, size_t room, void *answer)
{
    typedef int32_t argument_query(word, uint32_t, uint32_t, size_t, void *, size_t *);
    return ((argument_query *)get_info)(kernel, index, query, room, answer, NULL);
}

static uint32_t parameters_of(const struct failure *failure, word kernel, uint32_t count)
{
    void *get_info = (void *)find_query(failure->call, "clGetKernelArgInfo");
    struct parameter_facts *facts = get_info ? calloc(count + 1, sizeof *facts) : NULL;
    for (uint32_t i = 0; facts && i < count; i++)
        describe_parameter(ask_about_parameter, get_info, kernel, i, &facts[i]);
    const uint32_t id = facts ? note_parameters(failure->call->thread, facts, count) : 0;
    free(facts);
    return id;
}

static void add_kernel(struct failure *failure, word kernel, word queue)
{
    const int32_t status = failure->status;
    const struct question info = {"clGetKernelInfo", kernel, 0};
    const word context = ask_word(failure, info, CL_KERNEL_CONTEXT);
    const word program = ask_word(failure, info, CL_KERNEL_PROGRAM);
    const bool is_quiet = context_is_quiet(context);
    // A kernel's fault may have left the context unable to answer.
    if (!program || (status == CL_OUT_OF_RESOURCES && !is_quiet))
        return;
    struct kernel_facts facts = {0};
    if (!ask(failure, info, CL_KERNEL_NUM_ARGS, sizeof(uint32_t), &facts.parameter_count, NULL))
        return;
    const word built_for = built_device(failure, program, 0);
    if (built_for && has_opencl_1_2(failure, built_for) &&
        (is_quiet || keeps_parameters(failure, program, built_for)))
        facts.parameters = parameters_of(failure, kernel, facts.parameter_count);

    const struct question queue_info = {"clGetCommandQueueInfo", queue, 0};
    const word device = queue ? ask_word(failure, queue_info, CL_QUEUE_DEVICE) : 0;
    if (device)
        failure_add(failure, SECTION_QUEUE_DEVICE, &device, sizeof device, sizeof device);
    if (device && status != CL_INVALID_PROGRAM_EXECUTABLE &&
        ask_word(failure, queue_info, CL_QUEUE_CONTEXT) == context &&
        (is_quiet || built_device(failure, program, device))) {
        const struct question group = {"clGetKernelWorkGroupInfo", kernel, device};
        facts.max_group_items = ask_word(failure, group, CL_KERNEL_WORK_GROUP_SIZE);
        facts.local_bytes = ask_word(failure, group, CL_KERNEL_LOCAL_MEM_SIZE);
        ask(failure, group, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof facts.required_group,
            facts.required_group, NULL);
    }
    failure_add(failure, SECTION_KERNEL, &facts, sizeof facts, sizeof facts);
}

// The image's description was read on entry, so it is safe to read.
static void add_image_formats(struct failure *failure, word context)
{
    typedef int32_t list_formats(word, uint64_t, uint32_t, uint32_t, void *, uint32_t *);
    const word *arguments = failure->call->arguments;
    word flags = 0;
    uint32_t type = 0, count = 0;
    const struct operand_rule *rule = functions[failure->number].entered;
    for (; rule->reading != READ_END; rule++) {
        if (rule->reading == READ_IMAGE && arguments[rule->argument])
            type = *(const uint32_t *)arguments[rule->argument];
        else if (rule->reading == READ_EXTENT_2D || rule->reading == READ_EXTENT_3D)
            type = rule->reading == READ_EXTENT_2D ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_IMAGE3D;
        else if (rule->reading == READ_IMAGE_FORMAT)
            flags = arguments[rule->related] & ACCESS_FLAGS;
    }
    list_formats *list = (void *)find_query(failure->call, "clGetSupportedImageFormats");
    if (!list || type < CL_MEM_OBJECT_IMAGE2D || type > CL_MEM_OBJECT_IMAGE1D_BUFFER ||
        flags & (flags - 1))
        return;
    uint64_t *formats = calloc(MOST_FORMATS, sizeof *formats);
    if (formats && !list(context, flags ? flags : 1, type, MOST_FORMATS, formats, &count))
        failure_add(failure, SECTION_IMAGE_FORMATS, formats, count * sizeof *formats,
                    MOST_FORMATS * sizeof *formats);
    free(formats);
}

// The first object of this type that the call names, if it is known to be live. Otherwise 0.
static word live_argument(const struct failure *failure, unsigned type)
{
    const struct operand_rule *rule = functions[failure->number].entered;
    for (; rule->reading != READ_END; rule++) {
        if (rule->reading == READ_WORD &&
            (rule->role == (ACTION_USE | type) || rule->role == (ACTION_HOLD | type))) {
            const word handle = failure->call->arguments[rule->argument];
            return handle_is_live(handle, type) ? handle : 0;
        }
    }
    return 0;
}

// The program whose build failed. A build's callback may have released it, but without one, a
// compiler's failure proves that the program is live, however old it is.
static word failed_program(const struct failure *failure)
{
    const struct function *function = &functions[failure->number];
    const word *arguments = failure->call->arguments;
    const bool is_link = function->result == RESULT_VALUE;
    const bool has_callback = arguments[function->arity - (is_link ? 3 : 2)];
    if (is_link)
        return has_callback ? 0 : failure->result;
    const bool has_compiled = failure->status == CL_BUILD_PROGRAM_FAILURE ||
                              failure->status == CL_COMPILE_PROGRAM_FAILURE;
    return has_compiled && !has_callback ? arguments[0] : live_argument(failure, TYPE_PROGRAM);
}

static bool has_log(int32_t status)
{
    return status == CL_BUILD_PROGRAM_FAILURE || status == CL_COMPILE_PROGRAM_FAILURE ||
           status == CL_LINK_PROGRAM_FAILURE || status == CL_INVALID_BUILD_OPTIONS ||
           status == CL_INVALID_COMPILER_OPTIONS || status == CL_INVALID_LINKER_OPTIONS;
}

// Errors that the driver gives only after it has accepted the kernel and the queue.
static bool concerns_kernel(int32_t status)
{
    return (status <= CL_INVALID_ARG_INDEX && status >= CL_INVALID_WORK_ITEM_SIZE) ||
           status == CL_OUT_OF_RESOURCES || status == CL_INVALID_VALUE ||
           status == CL_INVALID_MEM_OBJECT || status == CL_INVALID_SAMPLER;
}

void failure_ask_driver(struct failure *failure)
{
    const bool builds = function_has_trait(failure->number, TRAIT_BUILDS);
    const int32_t status = failure->status;
    const word kernel = live_argument(failure, TYPE_KERNEL);
    const word context = live_argument(failure, TYPE_CONTEXT);
    const word program = builds ? failed_program(failure) : live_argument(failure, TYPE_PROGRAM);
    if (function_has_trait(failure->number, TRAIT_PROBE))
        return;
    if (program && (builds ? has_log(status) : status == CL_INVALID_PROGRAM_EXECUTABLE))
        add_build(failure, program);
    else if (program && status == CL_INVALID_KERNEL_NAME)
        add_kernel_names(failure, program);
    else if (kernel && function_has_trait(failure->number, TRAIT_LAUNCHES | TRAIT_SETS_ARGUMENT) &&
             concerns_kernel(status))
        add_kernel(failure, kernel, live_argument(failure, TYPE_QUEUE));
    else if (context &&
             (status == CL_IMAGE_FORMAT_NOT_SUPPORTED || status == CL_INVALID_OPERATION ||
              status == CL_INVALID_IMAGE_FORMAT_DESCRIPTOR))
        add_image_formats(failure, context);
}
