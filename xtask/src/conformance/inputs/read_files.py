"""Reads the named files with libraries that have no MPI, and prints how many ranks wrote each."""

import sys

import h5py
import netCDF4
import numpy

table = numpy.arange(240 * 50, dtype="f8").reshape(240, 50)
assert not h5py.get_config().mpi and not netCDF4.__has_parallel4_support__
for path in sys.argv[1:]:
    if path.endswith(".h5"):
        with h5py.File(path) as hdf5:
            assert numpy.array_equal(hdf5["table"], table)
            assert numpy.array_equal(hdf5["independent"], table)
            print(hdf5.attrs["ranks"])
    else:
        with netCDF4.Dataset(path) as netcdf:
            assert numpy.array_equal(netcdf["table"][:], table)
            print(netcdf.ranks)
