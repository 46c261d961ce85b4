// The exported OpenCL functions, which linked programs call in place of the ICD loader's. The build
// generates a HOOK line for each row of functions.table, but for the frequent ones, whose hooks
// are compiled whole in intercept.c.
#include "hook/intercept.h"

__attribute__((noinline)) static word enter_hook(unsigned number, word *arguments,
                                                 const void *frame, uintptr_t caller)
{
    return intercept(number, binding_target(number, caller), arguments, frame, caller);
}

#define HOOK(number, name, parameters, room, ...)                                                  \
    EXPORT word name parameters                                                                    \
    {                                                                                              \
        word arguments[room] = {__VA_ARGS__};                                                      \
        return enter_hook(number, arguments, __builtin_frame_address(0),                           \
                          (uintptr_t)__builtin_return_address(0));                                 \
    }

#include "hooks.inc"
