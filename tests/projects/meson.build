project('sum', 'c', 'cpp', 'fortran')
executable('in_c', 'sum.c', dependencies: dependency('mpi', language: 'c'))
executable('in_cxx', 'sum.cpp', dependencies: dependency('mpi', language: 'cpp'))
executable('in_fortran', 'sum.f90', dependencies: dependency('mpi', language: 'fortran'))
