/* What a rank's memory comes to in a large job. */
#include "cases.h"
#include <sys/mman.h>

/* The blocks fill every ring, and then go by each other protocol. */
CASE(is_at_most_4_mib_after_alltoalls)
{
    long half = size * 64 * KIB, total;
    char *out = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(out != MAP_FAILED);
    for (int bytes = 8; bytes <= 64 * KIB; bytes *= 2)
        MPI_Alltoall(out, bytes, MPI_BYTE, out + half, bytes, MPI_BYTE, WORLD);
    munmap(out, 2 * half);
    /* Each shared page is divided among those who map it. */
    long own = memory_in("/proc/self/smaps_rollup", "Pss: %ld");
    MPI_Allreduce(&own, &total, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK_MSG(total / size <= 4 * MIB, "a rank has %ld bytes on average", total / size);
}
