/* The ranks write columns of a table in turn with PnetCDF, collectively. */
#include <mpi.h>
#include <pnetcdf.h>
#include <stdio.h>

enum { ROWS = 240, COLUMNS = 50 };

static void check(int code)
{
    if (code == NC_NOERR) return;
    puts(ncmpi_strerror(code));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(void)
{
    static double own[ROWS * COLUMNS];
    int rank, size, file, dimensions[2], variable, filled = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int row = 0; row < ROWS; row++)
        for (int column = rank; column < COLUMNS; column += size) own[filled++] = row * COLUMNS + column;
    check(ncmpi_create(MPI_COMM_WORLD, "classic.nc", NC_64BIT_DATA, MPI_INFO_NULL, &file));
    check(ncmpi_put_att_int(file, NC_GLOBAL, "ranks", NC_INT, 1, &size));
    check(ncmpi_def_dim(file, "row", NC_UNLIMITED, &dimensions[0]));
    check(ncmpi_def_dim(file, "column", COLUMNS, &dimensions[1]));
    check(ncmpi_def_var(file, "table", NC_DOUBLE, 2, dimensions, &variable));
    check(ncmpi_enddef(file));
    MPI_Offset start[] = {0, rank}, count[] = {ROWS, filled / ROWS}, stride[] = {1, size};
    check(ncmpi_put_vars_double_all(file, variable, start, count, stride, own));
    check(ncmpi_close(file));
    return MPI_Finalize();
}
