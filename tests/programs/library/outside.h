/* Lets a rank wait outside MPI for another one, with no clock. The signal would end the process if
 * a thread of the library's could take it. */
#ifndef OUTSIDE_H
#define OUTSIDE_H

#include "cases.h"

static int pids[64];
static sigset_t call;

/* Collective. */
static inline void share_pids(void)
{
    sigemptyset(&call);
    sigaddset(&call, SIGRTMIN);
    pthread_sigmask(SIG_BLOCK, &call, NULL);
    CHECK_OK(MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, WORLD));
}

static inline void stay_outside(void) { CHECK_EQ(sigwait(&call, &(int){0}), 0); }

static inline void call_back(int world_rank) { CHECK_EQ(kill(pids[world_rank], SIGRTMIN), 0); }

#endif
