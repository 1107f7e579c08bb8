"""The Python ranks of the job that mixed.rs describes."""

import struct
from array import array

from mpi4py import MPI


def main() -> None:
    world, strips, pi = MPI.COMM_WORLD, array("i", [0]), array("d", [0])
    world.Bcast(strips, root=0)
    width, own = 1 / strips[0], range(world.rank, strips[0], world.size)
    area = sum(4 / (1 + ((strip + 0.5) * width) ** 2) for strip in own) * width
    world.Allreduce(array("d", [area]), pi, MPI.SUM)
    world.Gather(struct.pack("8sd", b"Python", area), None, root=0)


if __name__ == "__main__":
    main()
