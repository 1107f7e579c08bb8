/* Reductions whose result depends on their order. Each must give the same bits on every rank,
 * whatever the timing and the alignment. Rank 0 prints a digest, to compare between runs. */
#include "cases.h"
#include <math.h>

enum { MOST = 70001, ROUNDS = 6 };

static uint64_t digest(const unsigned char *bytes, size_t length)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++) hash = (hash ^ hash >> 29 ^ bytes[i]) * 0x100000001b3;
    return hash;
}

static double operand(MPI_Op op, unsigned *state)
{
    double ties[] = {0.0, -0.0, NAN, -NAN, 0.0, -0.0, 1, -1};
    if (op != MPI_SUM) return ties[rand_r(state) % LENGTH(ties)];
    double fraction = rand_r(state) / (double)RAND_MAX - 0.5;
    return ldexp(fraction, rand_r(state) % 60);
}

static void compare(MPI_Op op, MPI_Datatype type, int count)
{
    static unsigned char input[MOST * 8 + 64], output[MOST * 8 + 64];
    int width = type == MPI_DOUBLE ? sizeof(double) : sizeof(float);
    uint64_t first[3];
    for (int round = 0; round < ROUNDS; round++) {
        unsigned char *in = input + random() % 64, *out = output + random() % 64;
        unsigned state = 1000 * rank + count;
        for (int i = 0; i < count; i++) {
            double wide = operand(op, &state);
            float narrow = wide;
            memcpy(in + i * width, type == MPI_DOUBLE ? (void *)&wide : (void *)&narrow, width);
        }
        uint64_t now[3] = {0}, all[size];
        usleep(random() % 300);
        MPI_Allreduce(in, out, count, type, op, WORLD);
        now[0] = digest(out, count * width);
        MPI_Allgather(now, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, WORLD);
        for (int peer = 0; peer < size; peer++) CHECK_EQ(all[peer], now[0]);
        usleep(random() % 300);
        MPI_Reduce(in, out, count, type, op, 0, WORLD);
        if (rank == 0) now[1] = digest(out, count * width);
        MPI_Scan(in, out, count, type, op, WORLD);
        now[2] = digest(out, count * width);
        if (round == 0) memcpy(first, now, sizeof now);
        for (int i = 0; i < 3; i++) CHECK_EQ(now[i], first[i]);
    }
    if (rank == 0) printf("%d: %llx\n", count, (unsigned long long)(first[0] ^ first[1] << 1));
}

CASE(reductions)
{
    int counts[] = {1, 37, 1000, MOST};
    MPI_Op ops[] = {MPI_SUM, MPI_MIN, MPI_MAX};
    srandom(getpid());
    for (int op = 0; op < LENGTH(ops); op++) {
        for (int i = 0; i < LENGTH(counts); i++) {
            compare(ops[op], MPI_DOUBLE, counts[i]);
            compare(ops[op], MPI_FLOAT, counts[i]);
        }
    }
}
