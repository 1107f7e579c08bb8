/* Windows whose last member dies. The argument is the flavor. */
#include "faults.h"
#include "windows.h"

#define VICTIM (size - 1)

static struct window start_window(void)
{
    struct window it = open_window(atoi(argument), MIB);
    start();
    MPI_Win_set_errhandler(it.win, MPI_ERRORS_RETURN);
    return it;
}

/* The others are waiting by then, though they need not be. */
static void *die_soon(void *unused)
{
    usleep(100000);
    kill(getpid(), SIGKILL);
    return unused;
}

static void free_after_the_death(struct window *it)
{
    CHECK_CLASS(MPI_Win_free(&it->win), FAILED);
    CHECK(it->win == MPI_WIN_NULL);
}

CASE(a_lock_that_the_dead_holds_fails_its_waiters)
{
    struct window w = start_window();
    int value = rank + 1, other = (rank + 1) % VICTIM;
    if (rank == VICTIM) CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win));
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == VICTIM) die_soon(NULL);
    CHECK_CLASS(MPI_Win_lock(rank ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, w.win), FAILED);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, VICTIM, 0, w.win), FAILED);
    /* Survivors can still reach each other. */
    if (other) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, w.win));
        CHECK_OK(MPI_Accumulate(&value, 1, MPI_INT, other, w.at[other], 1, MPI_INT, MPI_SUM, w.win));
        CHECK_OK(MPI_Win_unlock(other, w.win));
    }
    MPIX_Comm_agree(WORLD, &(int){0});
    CHECK_EQ(*(int *)w.base, rank);
    free_after_the_death(&w);
}

/* On 4 ranks. */
CASE(active_epochs_end_with_the_error)
{
    struct window w = start_window();
    if (rank == VICTIM) die_soon(NULL);
    if (rank == 0) CHECK_CLASS(MPI_Win_fence(0, w.win), FAILED);
    /* Each waits for a survivor that has left for the shrink. */
    if (rank == 1) CHECK_CLASS(MPI_Win_start(group_of(0), 0, w.win), FAILED);
    if (rank == 2) CHECK_OK(MPI_Win_post(group_of(0), 0, w.win));
    if (rank == 2) CHECK_CLASS(MPI_Win_wait(w.win), FAILED);
    MPI_Comm rest;
    CHECK_OK(MPIX_Comm_shrink(WORLD, &rest));
    free_after_the_death(&w);
}

/* Each survivor frees the window as soon as it has an error, while others still use it. */
CASE(traffic_ends_when_a_member_dies_amid_it)
{
    struct window w = start_window();
    char *own = allocate(2 * MIB);
    int code = MPI_Win_lock_all(0, w.win);
    if (rank == VICTIM) pthread_create(&(pthread_t){0}, NULL, die_soon, NULL);
    for (int turn = rank; code == MPI_SUCCESS; turn++) {
        int to = turn % size, count = turn % 5 ? 100 : MIB / 4;
        code = MPI_Get_accumulate(own, count, MPI_INT, own + MIB, count, MPI_INT, to, w.at[to],
                                  count, MPI_INT, MPI_SUM, w.win);
        if (code == MPI_SUCCESS) code = MPI_Win_flush(to, w.win);
    }
    CHECK_EQ(class_of(code), FAILED);
    free_after_the_death(&w);
}
