/* Prints this rank's place in the job. Each argument asks for something else instead. */
#include "check.h"

static const char *error_handler(void)
{
    MPI_Errhandler handler;
    CHECK_OK(MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler));
    if (handler == MPI_ERRORS_ARE_FATAL) return "fatal";
    if (handler == MPI_ERRORS_ABORT) return "abort";
    return handler == MPI_ERRORS_RETURN ? "return" : "other";
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (argc == 1) printf("%d of %d\n", world_rank(), world_size());
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "appnum")) printf("%d in %d\n", world_rank(), world_attribute(MPI_APPNUM));
        else if (!strcmp(argv[i], "universe")) printf("%d\n", world_attribute(MPI_UNIVERSE_SIZE));
        else if (!strcmp(argv[i], "errhandler")) puts(error_handler());
        else FAIL("unknown argument %s", argv[i]);
    }
    CHECK_OK(MPI_Finalize());
    return 0;
}
