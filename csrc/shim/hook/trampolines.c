#include "hook/trampolines.h"

#include "hook/intercept.h"
#include "resolve/binding.h"
#include "write/notes.h"

// A wrapper's duty: the real function's address, under the function's number. Each loader and each
// platform has its own real functions, and so its own wrappers.
enum { WRAPPER_COUNT = 01000, NUMBER_SHIFT = 54 };
static const uint64_t ADDRESS_MASK = ((uint64_t)1 << NUMBER_SHIFT) - 1;
_Static_assert(FUNCTION_COUNT <= 1 << (64 - NUMBER_SHIFT), "a duty has room for every number");

static _Atomic uint64_t duties[WRAPPER_COUNT];

__attribute__((noinline)) static word perform(unsigned index, word *arguments, const void *frame,
                                              uintptr_t caller)
{
    const uint64_t duty = duties[index];
    const unsigned number = duty >> NUMBER_SHIFT;
    struct target target = {(void *)(duty & ADDRESS_MASK), ORIGIN_PROGRAM};
    if (local.outer_frame)
        target.origin = binding_target(number, caller).origin;
    return intercept(number, target, arguments, frame, caller);
}

// clang-format off
#define WRAPPER(index)                                                                             \
    static word wrapper_##index(word a, word b, word c, word d, word e, word f, word g, word h,    \
                                word i, word j, word k, word l, word m, word n, word o, word p)    \
    {                                                                                              \
        word arguments[MOST_ARGUMENTS] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};         \
        return perform(index, arguments, __builtin_frame_address(0),                               \
                       (uintptr_t)__builtin_return_address(0));                                    \
    }
#define ADDRESS(index) (void *)wrapper_##index,

// Each level appends an octal digit.
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n) TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3)         \
                       TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define TIMES_512(X) TIMES_64(X, 00) TIMES_64(X, 01) TIMES_64(X, 02) TIMES_64(X, 03)               \
                     TIMES_64(X, 04) TIMES_64(X, 05) TIMES_64(X, 06) TIMES_64(X, 07)

TIMES_512(WRAPPER)
static void *const wrappers[WRAPPER_COUNT] = {TIMES_512(ADDRESS)};
// clang-format on

static void *assign(uint64_t duty)
{
    for (unsigned index = 0; index < WRAPPER_COUNT; index++) {
        uint64_t present = 0;
        if (atomic_compare_exchange_strong(&duties[index], &present, duty) || present == duty)
            return wrappers[index];
    }
    // All are taken, so take over one whose loader has been closed since.
    for (unsigned index = 0; index < WRAPPER_COUNT; index++) {
        uint64_t present = duties[index];
        const struct module *module = module_at(present & ADDRESS_MASK);
        if (!module && atomic_compare_exchange_strong(&duties[index], &present, duty))
            return wrappers[index];
    }
    return NULL;
}

void *wrapper_for(const char *name, void *real)
{
    if (module_at((uintptr_t)real) == module_at((uintptr_t)wrapper_for))
        return real;
    const unsigned number = function_number(name);
    if (!number) {
        // Other libraries have names like these too, and a process without OpenCL leaves no file.
        if (trace_state != TRACE_UNOPENED)
            note_blind_spot(NOTE_UNKNOWN_FUNCTION, name);
        return real;
    }
    void *wrapper = assign((uint64_t)number << NUMBER_SHIFT | (uintptr_t)real);
    if (!wrapper)
        note_blind_spot(NOTE_UNWRAPPED, name);
    return wrapper ? wrapper : real;
}
