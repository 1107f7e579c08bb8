AC_INIT([sum], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC([mpicc])
AC_PROG_CXX([mpicxx])
AC_PROG_FC([mpifort])
AC_FC_LIBRARY_LDFLAGS
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no header])])
AC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([no library])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
