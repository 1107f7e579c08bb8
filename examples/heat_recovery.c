/* The plate of heat.c, solved by ranks that may die. Every so many steps they take a checkpoint in
 * memory. After a death the survivors shrink, divide the plate anew and go on from there, so the
 * answer is the same to the last bit.
 *
 *     mpiexec --with-ft ulfm -n 6 ./heat_recovery [RANK:STEP]...    RANK is killed at STEP
 *
 * Each rank keeps the whole checkpoint, which outlasts any number of deaths. A large solver would
 * keep its own band and a copy of a neighbour's. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { POINTS = 128, WIDTH = POINTS + 2, STEPS = 1665, CHECKPOINT_STEPS = 111 };
static const double PI = 3.14159265358979323846;
static const double END_TIME = 0.02, SPACING = 1.0 / (POINTS + 1);

/* With a border of one point all round, which stays zero. */
typedef double plate[WIDTH][WIDTH];

static double exact(int row, int column, double time)
{
    double x = column * SPACING, y = row * SPACING;
    return sin(PI * x) * sin(PI * y) * exp(-2 * PI * PI * time)
        + 0.5 * sin(PI * x) * sin(2 * PI * y) * exp(-5 * PI * PI * time);
}

static int first_row(int rank, int ranks) { return 1 + POINTS * rank / ranks; }

static int shift_row(double *out, int to, double *in, int from, MPI_Comm comm)
{
    return MPI_Sendrecv(out, WIDTH, MPI_DOUBLE, to, 0, in, WIDTH, MPI_DOUBLE, from, 0, comm,
                        MPI_STATUS_IGNORE);
}

/* Takes the whole plate from one checkpoint to the next. After an error it holds garbage. */
static int advance(plate now, int start, int fatal_step, MPI_Comm comm)
{
    static plate next;
    int rank, ranks, counts[POINTS], offsets[POINTS];
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    int first = first_row(rank, ranks), end = first_row(rank + 1, ranks);
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    double rate = END_TIME / STEPS / (SPACING * SPACING);

    for (int step = start; step < start + CHECKPOINT_STEPS; step++) {
        if (step == fatal_step) raise(SIGKILL);
        int error = shift_row(now[first], above, now[end], below, comm);
        if (!error) error = shift_row(now[end - 1], below, now[first - 1], above, comm);
        if (error) return error;
        for (int y = first; y < end; y++)
            for (int x = 1; x <= POINTS; x++)
                next[y][x] = now[y][x] + rate * (now[y - 1][x] + now[y + 1][x] + now[y][x - 1]
                                                 + now[y][x + 1] - 4 * now[y][x]);
        memcpy(now[first], next[first], (end - first) * sizeof *now);
    }
    for (int other = 0; other < ranks; other++) {
        offsets[other] = first_row(other, ranks) * WIDTH;
        counts[other] = first_row(other + 1, ranks) * WIDTH - offsets[other];
    }
    return MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, now, counts, offsets, MPI_DOUBLE, comm);
}

/* Replaces the communicator by one without the dead. */
static void shrink(MPI_Comm *comm)
{
    MPI_Comm smaller;
    MPIX_Comm_shrink(*comm, &smaller);
    if (*comm != MPI_COMM_WORLD) MPI_Comm_free(comm);
    *comm = smaller;
}

int main(int argc, char **argv)
{
    static plate checkpoint, trial;
    int rank, ranks, survivors, fatal_step = -1;
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    int usable = ranks <= POINTS;
    for (int i = 1, victim, step; usable && i < argc; i++) {
        usable = sscanf(argv[i], "%d:%d%c", &victim, &step, &(char){0}) == 2;
        if (usable && victim == rank) fatal_step = step;
    }
    if (!usable) {
        if (rank == 0) fprintf(stderr, "usage: heat_recovery [RANK:STEP]..., on up to %d ranks\n", POINTS);
        MPI_Finalize();
        return 2;
    }

    for (int y = 1; y <= POINTS; y++)
        for (int x = 1; x <= POINTS; x++) checkpoint[y][x] = exact(y, x, 0);
    for (int step = 0; step < STEPS;) {
        memcpy(trial, checkpoint, sizeof trial);
        int ok = advance(trial, step, fatal_step, comm) == MPI_SUCCESS;
        /* Only the dead rank's neighbours may have noticed, and others wait for those. */
        if (!ok) MPIX_Comm_revoke(comm);
        /* All keep the new checkpoint, or none does. */
        if (MPIX_Comm_agree(comm, &ok) == MPI_SUCCESS && ok) {
            memcpy(checkpoint, trial, sizeof trial);
            step += CHECKPOINT_STEPS;
        } else {
            shrink(&comm);
        }
    }

    double error = 0, allowed = SPACING * SPACING;
    for (int y = 1; y <= POINTS; y++)
        for (int x = 1; x <= POINTS; x++)
            error = fmax(error, fabs(checkpoint[y][x] - exact(y, x, END_TIME)));
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &survivors);
    if (rank == 0) {
        printf("%d of %d ranks finished\n", survivors, ranks);
        printf("largest error %.17g, allowed %.3e: %s\n", error, allowed, error < allowed ? "correct" : "WRONG");
    }
    MPI_Finalize();
    return error < allowed ? 0 : 1;
}
