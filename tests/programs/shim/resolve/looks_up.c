// Prints where look-ups lead, from the program and from a library built from this same file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int only_here;

static void look_up(const char *scope, void *handle, const char *name)
{
    Dl_info where = {.dli_fname = "nowhere"};
    void *found = dlsym(handle, name);
    const char *error = dlerror();
    if (found)
        dladdr(found, &where);
    printf("%s %s: %s%s\n", scope, name, where.dli_fname, error ? ", with an error" : "");
}

void look_up_all(void)
{
    const char *names[] = {"puts", "only_here", "missing", "clock", "clGetPlatformIDs", "clNone"};
    for (unsigned i = 0; i < sizeof names / sizeof *names; i++) {
        look_up("default", RTLD_DEFAULT, names[i]);
        look_up("next", RTLD_NEXT, names[i]);
        look_up("program", dlopen(NULL, RTLD_NOW), names[i]);
    }
}

int main(int argc, char **argv)
{
    look_up_all();
    ((void (*)(void))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "look_up_all"))();
    return 0;
}
