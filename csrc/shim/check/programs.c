#include "check/programs.h"

#include "check/constants.h"

#include <stdio.h>

static const char OPTION[] = "-cl-kernel-arg-info";

static struct context *context_of(const struct program *program)
{
    return (struct context *)program->object.parent;
}

bool program_hides_argument_info(const struct program *program)
{
    return program->has_added_option && context_of(program)->argument_info != INFO_MAYBE_ALWAYS;
}

word program_create(struct invocation *invocation)
{
    const word handle = invocation_proceed(invocation);
    struct context *context = object_hold(TYPE_CONTEXT, invocation->arguments[0]);
    struct program *program = handle && context ? calloc(1, sizeof *program) : NULL;
    if (!program) {
        object_drop(context);
        return handle;
    }
    program->object =
        (struct object){.handle = handle, .type = TYPE_PROGRAM, .parent = &context->object};
    program->is_from_source = invocation->number == FN_clCreateProgramWithSource;
    check_lock();
    object_add(&program->object);
    check_unlock();
    return handle;
}

// NULL where the option is not needed. It goes first, or a dangling -I would swallow it.
static char *with_option(const struct program *program, const char *options)
{
    if (!program->is_from_source ||
        (options ? strstr(options, OPTION) != NULL
                 : context_of(program)->argument_info == INFO_WITHOUT_OPTIONS))
        return NULL;
    char *extended;
    const bool is_bare = !options || !*options;
    return asprintf(&extended, "%s%s%s", OPTION, is_bare ? "" : " ", is_bare ? "" : options) < 0
               ? NULL
               : extended;
}

// NVIDIA's compiler can refuse with the option what it builds without. Only a whole build with no
// callback can be made a second time unnoticed.
word program_build(struct invocation *invocation)
{
    struct program *program = object_hold(TYPE_PROGRAM, invocation->arguments[0]);
    if (!program)
        return invocation_proceed(invocation);
    const word options = invocation->arguments[3];
    const bool had_added_option = program->has_added_option;
    const bool can_repeat = invocation->number == FN_clBuildProgram && !invocation->arguments[4];
    const bool may_add = can_repeat || context_of(program)->argument_info != INFO_NEVER;
    char *extended = may_add ? with_option(program, (const char *)options) : NULL;
    program->has_added_option = extended; // before the build, whose callback may ask
    invocation->arguments[3] = extended ? (word)extended : options;
    const bool is_trial = extended && can_repeat;
    word result = is_trial ? proceed_quietly(invocation) : invocation_proceed(invocation);
    invocation->arguments[3] = options;
    if (is_trial && (int32_t)result) {
        program->has_added_option = false;
        result = invocation_proceed(invocation);
    }
    if ((int32_t)result == CL_INVALID_OPERATION) // the earlier build stands
        program->has_added_option = had_added_option;
    free(extended);
    object_drop(program);
    return result;
}

static void remove_option(char *options)
{
    char *start = strstr(options, OPTION);
    if (start) {
        const char *rest = start + strlen(OPTION);
        rest += *rest == ' ';
        memmove(start, rest, strlen(rest) + 1);
    }
}

// The driver's text is longer than the one for which the program has made room.
static word answer_without_option(struct invocation *invocation)
{
    word *arguments = invocation->arguments;
    const size_t room = arguments[3];
    char *const answer = (char *)arguments[4];
    size_t *const written = (size_t *)arguments[5], bytes = 0;
    arguments[3] = arguments[4] = 0;
    arguments[5] = (word)&bytes;
    word result = invocation_proceed(invocation);
    char *options = (int32_t)result ? NULL : calloc(bytes + 1, 1);
    if (!options)
        return result;
    arguments[3] = bytes;
    arguments[4] = (word)options;
    result = invocation_proceed(invocation);
    remove_option(options);
    bytes = strlen(options) + 1;
    if (answer && room < bytes)
        result = (word)CL_INVALID_VALUE;
    else if (answer)
        memcpy(answer, options, bytes);
    if (written && !(int32_t)result)
        *written = bytes;
    free(options);
    return result;
}

word program_build_query(struct invocation *invocation)
{
    check_lock();
    const struct program *program = object_find(TYPE_PROGRAM, invocation->arguments[0]);
    const bool must_hide = program && program->has_added_option &&
                           (uint32_t)invocation->arguments[2] == CL_PROGRAM_BUILD_OPTIONS;
    check_unlock();
    return must_hide ? answer_without_option(invocation) : invocation_proceed(invocation);
}
