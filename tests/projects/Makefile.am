bin_PROGRAMS = in_c in_cxx in_fortran
in_c_SOURCES = sum.c
in_cxx_SOURCES = sum.cpp
in_fortran_SOURCES = sum.f90
# Flags of their own give the three objects names of their own.
in_cxx_CXXFLAGS = -Wall
in_fortran_FCFLAGS = -Wall
