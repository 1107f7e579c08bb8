"""Each rank writes its rows of a table with h5py and with netCDF4, collectively."""

import h5py
import netCDF4
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
table = numpy.arange(240 * 50, dtype="f8").reshape(240, 50)
own = slice(240 * world.rank // world.size, 240 * (world.rank + 1) // world.size)

with h5py.File("table.h5", "w", driver="mpio", comm=world) as hdf5:
    hdf5.attrs["ranks"] = world.size
    packed = hdf5.create_dataset(
        "table", table.shape, "f8", chunks=(32, 16), compression="gzip"
    )
    with packed.collective:
        packed[own] = table[own]
    turns = slice(world.rank, None, world.size)
    hdf5.create_dataset("independent", table.shape, "f8")[turns] = table[turns]

with netCDF4.Dataset(
    "table.nc", "w", parallel=True, comm=world, info=MPI.Info()
) as netcdf:
    netcdf.ranks = world.size
    netcdf.createDimension("row", None)
    netcdf.createDimension("column", 50)
    variable = netcdf.createVariable("table", "f8", ("row", "column"))
    variable.set_collective(True)
    variable[own] = table[own]
