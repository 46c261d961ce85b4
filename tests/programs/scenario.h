// For a program of many small scenarios: `program NAME` runs the faulty one, and
// `program NAME correct` its correct twin.
#ifndef SCENARIO_H
#define SCENARIO_H

#include "setup.h"
#include <stdbool.h>
#include <string.h>

static struct env env;
static cl_int err;
static bool faulty;

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name) {#name, name}

static inline int run_scenario(const struct scenario *scenarios, int argc, char **argv)
{
    faulty = argc == 2;
    while (scenarios->name && strcmp(scenarios->name, argv[1]) != 0)
        scenarios++;
    env = env_open();
    scenarios->run();
    env_close(&env);
    return 0;
}

#endif
