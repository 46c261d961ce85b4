#include "lock.h"

#include <pthread.h>
#include <signal.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sigset_t holder_signals;
static int holder_cancellation;

void shim_lock(void)
{
    sigset_t all, signals;
    int cancellation;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&mutex);
    holder_signals = signals;
    holder_cancellation = cancellation;
}

void shim_unlock(void)
{
    const sigset_t signals = holder_signals;
    const int cancellation = holder_cancellation;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancellation, NULL);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

void shim_lock_reset(void)
{
    pthread_mutex_init(&mutex, NULL);
}
