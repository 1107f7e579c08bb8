/* A library that starts a thread as it is loaded, as OpenBLAS does. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *nothing) {
    for (;;) pause();
    return nothing;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, idle, NULL)) abort();
}
