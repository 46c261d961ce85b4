#include "hook/functions.h"

#include <string.h>

unsigned function_number(const char *name)
{
    for (unsigned number = 1; number < FUNCTION_COUNT; number++)
        if (functions[number].name && !strcmp(functions[number].name, name))
            return number;
    return 0;
}
