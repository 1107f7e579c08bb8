/* Prints 10,000 numbered lines. With "blocks" it is no MPI program, so C buffers by the block, and
 * it pauses while a line is cut in two. */
#include "check.h"

int main(int argc, char **argv)
{
    int blocks = argc > 1 && !strcmp(argv[1], "blocks");
    if (!blocks) CHECK_OK(MPI_Init(&argc, &argv));
    for (int line = 0; line < 10000; line++) {
        printf("rank %s line %d of a rather long report\n", getenv("PMI_RANK"), line);
        if (blocks && line % 2500 == 200) usleep(80000);
    }
    if (!blocks) CHECK_OK(MPI_Finalize());
    return 0;
}
