// Forks in awkward ways. The parent makes and releases PARENTS buffers, and the child CHILDS.
// `forks HOW WHEN`: HOW is fork, _Fork or clone. WHEN is plain, callback or thread.
#define _GNU_SOURCE
#include "setup.h"
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PARENTS = 3, CHILDS = 5 };

static struct env env;
static const char *how;
static pid_t child = -1;

static void split(void)
{
    if (!strcmp(how, "clone"))
        child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    else
        child = strcmp(how, "fork") ? _Fork() : fork();
}

static void *churn(void *count)
{
    for (size_t i = 0; i < (size_t)count; i++)
        CHECK(clReleaseMemObject(make_buffer(&env, KIB)));
    return NULL;
}

static void split_in_callback(cl_mem dying, void *unused)
{
    (void)dying, (void)unused;
    split();
    if (!child)
        churn((void *)1);
}

int main(int argc, char **argv)
{
    (void)argc;
    how = argv[1];
    const char *when = argv[2];
    env = env_open();
    cl_mem first = make_buffer(&env, KIB);
    const bool in_callback = !strcmp(when, "callback");
    if (in_callback)
        CHECK(clSetMemObjectDestructorCallback(first, split_in_callback, NULL));
    CHECK(clReleaseMemObject(first));
    if (!in_callback) {
        split();
    }

    if (!child) {
        const bool in_thread = !strcmp(when, "thread");
        pthread_t thread;
        if (in_thread && !pthread_create(&thread, NULL, churn, (void *)1))
            pthread_join(thread, NULL);
        churn((void *)(size_t)(CHILDS - in_callback - in_thread));
        _exit(0);
    }
    int status = 1;
    if (child > 0)
        waitpid(child, &status, 0);
    churn((void *)(PARENTS - 1));
    env_close(&env);
    return status != 0;
}
