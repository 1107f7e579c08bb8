/* Buffers of more than 2 GiB, between 2 ranks.
 *
 * To spare memory, most windows of a buffer map the same pages. Those where a length that is cut
 * to 31 bits, to the kernel's limit or in half would end have pages and contents of their own. */
#include "cases.h"
#include <sys/mman.h>

#define WINDOW (4 * MIB)
#define WINDOWS 514
#define BYTES (WINDOWS * WINDOW)

static const int distinct[] = {0, 1, 255, 256, 257, 510, 511, 512, 513};
/* Stands for all the windows that share their pages. */
enum { SHARED = 1 };

static unsigned char *huge_buffer(void)
{
    int file = memfd_create("window", 0), access = PROT_READ | PROT_WRITE;
    CHECK(file >= 0 && ftruncate(file, LENGTH(distinct) * WINDOW) == 0);
    unsigned char *start = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    for (int window = 0; window < WINDOWS; window++) {
        int pages = SHARED, flags = MAP_SHARED | MAP_FIXED | MAP_POPULATE;
        for (int i = 0; i < LENGTH(distinct); i++) if (distinct[i] == window) pages = i;
        CHECK(mmap(start + window * WINDOW, WINDOW, access, flags, file, pages * WINDOW)
              != MAP_FAILED);
    }
    close(file);
    return start;
}

/* Only the bits in `mask` are set. */
static void fill_huge(unsigned char *buffer, int seed, int mask)
{
    for (int i = 0; i < LENGTH(distinct); i++)
        for (long at = 0; at < WINDOW; at++)
            buffer[distinct[i] * WINDOW + at] = pattern(at, seed + i) & mask;
}

static void check_huge(const unsigned char *buffer, int seed)
{
    for (int i = 0; i < LENGTH(distinct); i++)
        CHECK_FILLED(buffer + distinct[i] * WINDOW, WINDOW, seed + i);
}

static MPI_Datatype whole_buffer(void)
{
    MPI_Datatype window, whole;
    MPI_Type_contiguous(WINDOW, MPI_BYTE, &window);
    MPI_Type_contiguous(WINDOWS, window, &whole);
    MPI_Type_free(&window);
    MPI_Type_commit(&whole);
    return whole;
}

CASE(messages_arrive_whole)
{
    unsigned char *buffer = huge_buffer();
    MPI_Datatype whole = whole_buffer();
    if (rank == 0) {
        MPI_Request request;
        fill_huge(buffer, 10, 0xff);
        MPI_Isend(buffer, 1, whole, 1, 1, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        fill_huge(buffer, 20, 0xff);
        MPI_Send_c(buffer, BYTES, MPI_BYTE, 1, 2, WORLD);
        return;
    }
    int count;
    MPI_Count large;
    MPI_Status status;
    MPI_Probe(0, 1, WORLD, &status);
    CHECK_STATUS(status, 0, 1, BYTES);
    MPI_Recv_c(buffer, BYTES, MPI_BYTE, 0, 1, WORLD, &status);
    check_huge(buffer, 10);
    MPI_Recv(buffer, 1, whole, 0, 2, WORLD, &status);
    check_huge(buffer, 20);
    CHECK_STATUS(status, 0, 2, BYTES);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQ(count, BYTES / sizeof(int));
    MPI_Get_count(&status, whole, &count);
    CHECK_EQ(count, 1);
    MPI_Get_elements(&status, whole, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements_c(&status, whole, &large);
    CHECK_EQ(large, BYTES);
    MPI_Type_size(whole, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
}

CASE(broadcasts_arrive_whole)
{
    unsigned char *buffer = huge_buffer();
    if (rank == 1) {
        fill_huge(buffer, 30, 0xff);
        MPI_Bcast(buffer, 1, whole_buffer(), 1, WORLD);
    } else {
        MPI_Bcast_c(buffer, BYTES, MPI_BYTE, 1, WORLD);
    }
    check_huge(buffer, 30);
}

/* MPI_BOR gives the same however often it meets the shared pages. */
CASE(reductions_cover_every_item)
{
    unsigned char *own = huge_buffer(), *result = rank == 0 ? huge_buffer() : NULL;
    fill_huge(own, 40, rank == 0 ? 0x0f : 0xf0);
    MPI_Reduce_c(own, result, BYTES, MPI_UNSIGNED_CHAR, MPI_BOR, 0, WORLD);
    if (rank == 0) check_huge(result, 40);
}
