"""heat_recovery.c in Python. It needs NumPy, and mpi4py built from source.

mpiexec --with-ft ulfm -n 6 python heat_recovery.py [RANK:STEP]...
"""

import argparse
import signal
import sys
from typing import TypeAlias

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

POINTS, STEPS, CHECKPOINT_STEPS = 128, 1665, 111
END_TIME, SPACING = 0.02, 1 / (POINTS + 1)
FAULTS = (MPI.ERR_PROC_FAILED, MPI.ERR_REVOKED)

Plate: TypeAlias = NDArray[np.float64]


def exact(time: float) -> Plate:
    """The whole plate, with a border of zeros."""
    x = np.pi * SPACING * np.arange(1, POINTS + 1)
    slow = np.outer(np.sin(x), np.sin(x)) * np.exp(-2 * np.pi**2 * time)
    fast = np.outer(np.sin(2 * x), np.sin(x)) * np.exp(-5 * np.pi**2 * time)
    return np.pad(slow + 0.5 * fast, 1)


def advance(plate: Plate, start: int, fatal_step: int | None, comm: MPI.Comm) -> None:
    """Takes the whole plate to the next checkpoint. An error leaves it as garbage."""
    rank, ranks = comm.Get_rank(), comm.Get_size()
    firsts = 1 + POINTS * np.arange(ranks + 1) // ranks
    band = plate[firsts[rank] - 1 : firsts[rank + 1] + 1]
    above = rank - 1 if rank > 0 else MPI.PROC_NULL
    below = rank + 1 if rank + 1 < ranks else MPI.PROC_NULL
    for step in range(start, start + CHECKPOINT_STEPS):
        if step == fatal_step:
            signal.raise_signal(signal.SIGKILL)
        comm.Sendrecv(band[1], above, recvbuf=band[-1], source=below)
        comm.Sendrecv(band[-2], below, recvbuf=band[0], source=above)
        inner = band[1:-1, 1:-1]
        around = band[:-2, 1:-1] + band[2:, 1:-1] + band[1:-1, :-2] + band[1:-1, 2:]
        inner += END_TIME / STEPS / SPACING**2 * (around - 4 * inner)
    offsets = firsts * plate.shape[1]
    comm.Allgatherv(MPI.IN_PLACE, [plate, np.diff(offsets), offsets[:-1], MPI.DOUBLE])


def solve(fatal_step: int | None) -> tuple[Plate, MPI.Comm]:
    comm: MPI.Comm = MPI.COMM_WORLD
    checkpoint, step = exact(0), 0
    while step < STEPS:
        trial, ok = checkpoint.copy(), True
        try:
            advance(trial, step, fatal_step, comm)
        except MPI.Exception as error:
            if error.Get_error_class() not in FAULTS:
                raise
            # Only the dead rank's neighbours may have noticed, and others wait for those.
            comm.Revoke()
            ok = False
        try:
            # All keep the new checkpoint, or none does.
            ok = bool(comm.Agree(ok))
        except MPI.Exception:
            ok = False
        if ok:
            checkpoint, step = trial, step + CHECKPOINT_STEPS
        else:
            old, comm = comm, comm.Shrink()
            old.free()
    return checkpoint, comm


def kill(text: str) -> tuple[int, int]:
    rank, step = text.split(":")
    return int(rank), int(step)


def main() -> int:
    parser = argparse.ArgumentParser(description="Heat flow on ranks that may die.")
    parser.add_argument("kills", metavar="RANK:STEP", nargs="*", type=kill)
    kills = dict(parser.parse_args().kills)
    ranks = MPI.COMM_WORLD.Get_size()
    if ranks > POINTS:
        parser.error(f"it runs on up to {POINTS} ranks")

    plate, comm = solve(kills.get(MPI.COMM_WORLD.Get_rank()))
    error = float(np.abs(plate - exact(END_TIME)).max())
    correct = error < SPACING**2
    if comm.Get_rank() == 0:
        print(f"{comm.Get_size()} of {ranks} ranks finished")
        print(f"largest error {error!r}: {'correct' if correct else 'WRONG'}")
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
