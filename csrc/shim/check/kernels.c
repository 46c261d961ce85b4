#include "check/kernels.h"

#include "check/constants.h"
#include "check/programs.h"
#include "check/svm.h"
#include "hook/driver_facts.h"
#include "hook/parameters.h"

// Needs the lock.
static void set_memory(struct argument *argument, struct memory *memory)
{
    struct memory *previous = argument->memory;
    argument->memory = memory;
    if (memory)
        memory->kernel_arguments++;
    if (previous) {
        previous->kernel_arguments--;
        memory_free_if_unused(previous);
    }
}

static void destroy_kernel(struct object *object)
{
    struct kernel *kernel = (struct kernel *)object;
    check_lock();
    for (uint32_t i = 0; i < kernel->argument_count; i++)
        set_memory(&kernel->arguments[i], NULL);
    check_unlock();
    free(kernel->arguments);
    free(kernel);
}

static int32_t ask_about_parameter(const void *context, word kernel, uint32_t index, uint32_t query,
                                   size_t room, void *answer)
{
    return DRIVER_STATUS(context, clGetKernelArgInfo, kernel, index, query, room, (word)answer);
}

static void describe_parameters(struct kernel *kernel, const struct context *context,
                                const struct call *call)
{
    struct parameter_facts *facts = calloc(kernel->parameter_count + 1, sizeof *facts);
    for (uint32_t i = 0; facts && i < kernel->parameter_count; i++) {
        describe_parameter(ask_about_parameter, context, kernel->object.handle, i, &facts[i]);
        kernel->arguments[i].use = facts[i].use;
    }
    if (facts && call->thread) {
        kernel->parameters = note_parameters(call->thread, facts, kernel->parameter_count);
        kernel->name = describe_kernel(call, kernel->object.handle);
    }
    free(facts);
}

static void add_kernel(const struct invocation *invocation, word program_handle, word handle)
{
    struct program *program = handle ? object_hold(TYPE_PROGRAM, program_handle) : NULL;
    if (!program)
        return;
    const struct context *context = (const struct context *)program->object.parent;
    const uint32_t count = driver_fact(context, FN_clGetKernelInfo, handle, CL_KERNEL_NUM_ARGS);
    struct kernel *kernel = calloc(1, sizeof *kernel);
    struct argument *arguments = calloc(count + 1, sizeof *arguments);
    if (!kernel || !arguments) {
        free(kernel);
        free(arguments);
        object_drop(program);
        return;
    }
    kernel->object = (struct object){.handle = handle,
                                     .type = TYPE_KERNEL,
                                     .parent = &program->object,
                                     .destroy = destroy_kernel};
    kernel->parameter_count = kernel->argument_count = count;
    kernel->arguments = arguments;
    describe_parameters(kernel, context, invocation->call);
    check_lock();
    object_add(&kernel->object);
    check_unlock();
}

word kernel_create(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    add_kernel(invocation, invocation->arguments[0], handle);
    return handle;
}

word kernels_create(struct invocation *invocation)
{
    word *arguments = invocation->arguments;
    uint32_t unasked_count = 0;
    const word asked = arguments[3];
    arguments[3] = asked ? asked : (word)&unasked_count;
    const word result = invocation_proceed(invocation);
    const word *handles = (int32_t)result ? NULL : (const word *)arguments[2];
    for (uint32_t i = 0; handles && i < smaller(*(uint32_t *)arguments[3], (uint32_t)arguments[1]);
         i++)
        add_kernel(invocation, arguments[0], handles[i]);
    arguments[3] = asked;
    return result;
}

// Makes room for this many indirect pointers, in place of the earlier ones. Needs the lock.
static bool reset_indirect(struct kernel *kernel, size_t count)
{
    while (kernel->argument_count > kernel->parameter_count)
        set_memory(&kernel->arguments[--kernel->argument_count], NULL);
    struct argument *arguments =
        realloc(kernel->arguments, (kernel->parameter_count + count + 1) * sizeof *arguments);
    if (!arguments)
        return false;
    kernel->arguments = arguments;
    while (count--)
        arguments[kernel->argument_count++] = (struct argument){.use = PARAMETER_READ_WRITE};
    return true;
}

word kernel_clone(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    struct kernel *source = handle ? object_hold(TYPE_KERNEL, invocation->arguments[0]) : NULL;
    if (!source)
        return handle;
    add_kernel(invocation, source->object.parent->handle, handle);
    check_lock();
    struct kernel *clone = object_find(TYPE_KERNEL, handle);
    if (clone && clone->parameter_count == source->parameter_count &&
        reset_indirect(clone, source->argument_count - source->parameter_count)) {
        for (uint32_t i = 0; i < source->argument_count; i++) {
            clone->arguments[i].is_foreign = source->arguments[i].is_foreign;
            set_memory(&clone->arguments[i], source->arguments[i].memory);
        }
    }
    check_unlock();
    object_drop(source);
    return handle;
}

word kernel_argument_query(struct invocation *invocation)
{
    check_lock();
    const struct kernel *kernel = object_find(TYPE_KERNEL, invocation->arguments[0]);
    const bool must_hide =
        kernel && (uint32_t)invocation->arguments[1] < kernel->parameter_count &&
        program_hides_argument_info((const struct program *)kernel->object.parent);
    check_unlock();
    return must_hide ? (word)CL_KERNEL_ARG_INFO_NOT_AVAILABLE : invocation_proceed(invocation);
}

word kernel_set_argument(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation), *arguments = invocation->arguments;
    if ((int32_t)result)
        return result;
    const bool is_pointer = invocation->number != FN_clSetKernelArg;
    word value = is_pointer ? arguments[2] : 0;
    if (!is_pointer && arguments[2] == sizeof value && arguments[3])
        memcpy(&value, (const void *)arguments[3], sizeof value);
    check_lock();
    const struct kernel *kernel = object_find(TYPE_KERNEL, arguments[0]);
    if (kernel && (uint32_t)arguments[1] < kernel->parameter_count) {
        struct argument *argument = &kernel->arguments[(uint32_t)arguments[1]];
        struct memory *memory = is_pointer ? svm_block_at(value) : object_find(TYPE_MEM, value);
        set_memory(argument, argument->use == PARAMETER_VALUE ? NULL : memory);
        argument->is_foreign = is_pointer && value && !memory;
    }
    check_unlock();
    return result;
}

word kernel_set_indirect_svm(struct invocation *invocation)
{
    const word result = invocation_proceed(invocation), *arguments = invocation->arguments;
    if ((int32_t)result || (uint32_t)arguments[1] != CL_KERNEL_EXEC_INFO_SVM_PTRS)
        return result;
    const word *pointers = (const word *)arguments[3];
    const size_t count = pointers ? arguments[2] / sizeof *pointers : 0;
    check_lock();
    struct kernel *kernel = object_find(TYPE_KERNEL, arguments[0]);
    if (kernel && reset_indirect(kernel, count)) {
        for (size_t i = 0; i < count; i++) {
            struct argument *argument = &kernel->arguments[kernel->parameter_count + i];
            set_memory(argument, svm_block_at(pointers[i]));
            argument->is_foreign = !argument->memory;
        }
    }
    check_unlock();
    return result;
}
