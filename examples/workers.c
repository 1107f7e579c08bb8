/* A manager counts primes with workers, over an intercommunicator. Every second worker is killed
 * in the middle of a task, and the manager gives that task to another.
 *
 *     mpiexec --with-ft ulfm -n 6 ./workers */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { TASKS = 100, SPAN = 10000, PRIMES_BELOW_A_MILLION = 78498, STOP = -1 };

static int count_primes(int task)
{
    int count = 0;
    for (int number = task * SPAN; number < (task + 1) * SPAN; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor != 0) divisor++;
        count += number >= 2 && divisor * divisor > number;
    }
    return count;
}

static void work(MPI_Comm manager)
{
    int rank, task;
    MPI_Comm_rank(manager, &rank);
    for (;;) {
        MPI_Recv(&task, 1, MPI_INT, 0, 0, manager, MPI_STATUS_IGNORE);
        if (task == STOP) return;
        int count = count_primes(task);
        if (rank % 2 == 1) raise(SIGKILL);
        MPI_Send(&count, 1, MPI_INT, 0, 0, manager);
    }
}

struct worker {
    int task, answer, dead;
};

static int manage(MPI_Comm team)
{
    int size, waiting[TASKS], left = 0, done = 0, lost = 0, total = 0;
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
    MPI_Comm_remote_size(team, &size);
    struct worker *workers = calloc(size, sizeof *workers);
    MPI_Request *answers = calloc(size, sizeof *answers);
    if (!workers || !answers) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int rank = 0; rank < size; rank++) answers[rank] = MPI_REQUEST_NULL;
    while (left < TASKS) waiting[left] = left, left++;

    while (done < TASKS && lost < size) {
        for (int rank = 0; rank < size && left > 0; rank++) {
            struct worker *worker = &workers[rank];
            if (worker->dead || answers[rank] != MPI_REQUEST_NULL) continue;
            /* If the worker is dead, the receive fails too. */
            worker->task = waiting[--left];
            MPI_Send(&worker->task, 1, MPI_INT, rank, 0, team);
            MPI_Irecv(&worker->answer, 1, MPI_INT, rank, 0, team, &answers[rank]);
        }
        int rank;
        if (MPI_Waitany(size, answers, &rank, MPI_STATUS_IGNORE) == MPI_SUCCESS) {
            total += workers[rank].answer;
            done++;
        } else {
            waiting[left++] = workers[rank].task;
            workers[rank].dead = 1;
            lost++;
        }
    }
    for (int rank = 0; rank < size; rank++) MPI_Send(&(int){STOP}, 1, MPI_INT, rank, 0, team);
    printf("%d primes from %d tasks, with %d of %d workers lost\n", total, done, lost, size);
    free(workers);
    free(answers);
    return total != PRIMES_BELOW_A_MILLION;
}

int main(int argc, char **argv)
{
    int rank, size, wrong = 0;
    MPI_Comm side, bridge;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) {
        fputs("workers: run this on 2 or more ranks\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0, 0, &bridge);
    /* A death could still fail a slower rank's creation, but never an agreement. */
    MPI_Comm_set_errhandler(bridge, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(bridge, &(int){1});
    MPI_Comm_set_errhandler(bridge, MPI_ERRORS_ARE_FATAL);
    if (rank == 0) wrong = manage(bridge);
    else work(bridge);
    MPI_Finalize();
    return wrong;
}
