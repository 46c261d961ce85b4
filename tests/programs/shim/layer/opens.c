// `opens HOW PLUGIN` runs the plugin's work. HOW is plain, deep or namespace.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

int main(int argc, char **argv)
{
    const int deep = strcmp(argv[1], "deep") ? 0 : RTLD_DEEPBIND;
    void *plugin = strcmp(argv[1], "namespace") ? dlopen(argv[2], RTLD_NOW | deep)
                                                : dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "work"))();
    return 0;
}
