/* Heat flow in a square plate whose edges are held at zero: u_t = u_xx + u_yy.
 *
 * Each rank owns a band of rows, and swaps its outer rows with its neighbours before every
 * explicit time step. The plate starts as a sum of two sine modes. Each of those decays at a known
 * rate, so the program can measure its own error, and it fails if that is more than the grid
 * explains.
 *
 *     mpicc -O2 heat.c -o heat -lm
 *     mpiexec -n 4 ./heat [POINTS]        POINTS to a side, 128 unless given
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double PI = 3.14159265358979323846;
static const double END_TIME = 0.02;
enum { FEWEST_POINTS = 8, MOST_POINTS = 4096 };

/* A rank's share of the plate. Its arrays have a border of one point all round: the plate's edge,
 * or a copy of a neighbour's row. */
struct band {
    int points;       /* inside the plate, to a side */
    double spacing;   /* between points */
    int first, rows;  /* the rows that this rank owns */
    int above, below; /* the neighbouring ranks */
    double *now, *next;
};

static double exact(double x, double y, double time)
{
    return sin(PI * x) * sin(PI * y) * exp(-2 * PI * PI * time)
        + 0.5 * sin(PI * x) * sin(2 * PI * y) * exp(-5 * PI * PI * time);
}

static double exact_at(const struct band *band, int row, int column, double time)
{
    return exact(column * band->spacing, (band->first + row) * band->spacing, time);
}

static double *row_of(const struct band *band, double *values, int row)
{
    return values + (size_t)row * (band->points + 2);
}

static struct band make_band(int points, int rank, int ranks)
{
    /* With more ranks than rows, the last ranks get no rows and no neighbours. */
    int working = ranks < points ? ranks : points;
    struct band band = {.points = points, .spacing = 1.0 / (points + 1)};
    if (rank < working) {
        band.first = points * rank / working;
        band.rows = points * (rank + 1) / working - band.first;
    }
    band.above = rank > 0 && rank < working ? rank - 1 : MPI_PROC_NULL;
    band.below = rank + 1 < working ? rank + 1 : MPI_PROC_NULL;

    size_t count = (size_t)(band.rows + 2) * (points + 2);
    band.now = calloc(count, sizeof(double));
    band.next = calloc(count, sizeof(double));
    if (!band.now || !band.next) {
        perror("heat");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (int row = 1; row <= band.rows; row++)
        for (int column = 1; column <= points; column++)
            row_of(&band, band.now, row)[column] = exact_at(&band, row, column, 0);
    return band;
}

static void shift_row(struct band *band, int row, int to, int border, int from)
{
    MPI_Sendrecv(row_of(band, band->now, row) + 1, band->points, MPI_DOUBLE, to, 0,
                 row_of(band, band->now, border) + 1, band->points, MPI_DOUBLE, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void advance(struct band *band, double time_step)
{
    shift_row(band, 1, band->above, band->rows + 1, band->below);
    shift_row(band, band->rows, band->below, 0, band->above);

    double rate = time_step / (band->spacing * band->spacing);
    for (int row = 1; row <= band->rows; row++) {
        const double *up = row_of(band, band->now, row - 1);
        const double *here = row_of(band, band->now, row);
        const double *down = row_of(band, band->now, row + 1);
        double *out = row_of(band, band->next, row);
        for (int i = 1; i <= band->points; i++)
            out[i] = here[i] + rate * (up[i] + down[i] + here[i - 1] + here[i + 1] - 4 * here[i]);
    }
    double *old = band->now;
    band->now = band->next;
    band->next = old;
}

/* The largest difference from the exact solution anywhere on the plate. */
static double largest_error(const struct band *band, double time)
{
    double largest = 0;
    for (int row = 1; row <= band->rows; row++) {
        for (int column = 1; column <= band->points; column++) {
            double value = row_of(band, band->now, row)[column];
            double error = fabs(value - exact_at(band, row, column, time));
            largest = fmax(largest, isnan(error) ? INFINITY : error);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return largest;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    char *rest = "";
    long points = argc > 1 ? strtol(argv[1], &rest, 10) : 128;
    if (argc > 2 || *rest || points < FEWEST_POINTS || points > MOST_POINTS) {
        if (rank == 0)
            fprintf(stderr, "usage: heat [POINTS], from %d to %d\n", FEWEST_POINTS, MOST_POINTS);
        MPI_Finalize();
        return 2;
    }

    struct band band = make_band(points, rank, ranks);
    double square = band.spacing * band.spacing;
    /* The scheme is stable for steps of up to a quarter of the spacing's square. */
    int steps = (int)ceil(END_TIME / (0.2 * square));
    for (int step = 0; step < steps; step++) advance(&band, END_TIME / steps);

    /* The scheme is of second order, and for these modes its error is under the square itself. */
    double error = largest_error(&band, END_TIME);
    int correct = error < square;
    if (rank == 0) {
        printf("%ld x %ld points, %d steps, %d rank%s\n", points, points, steps, ranks,
               ranks == 1 ? "" : "s");
        printf("largest error %.3e, allowed %.3e: %s\n", error, square,
               correct ? "correct" : "WRONG");
    }
    free(band.now);
    free(band.next);
    MPI_Finalize();
    return correct ? 0 : 1;
}
