"""Wrong programs for two ranks. The first argument names one."""

import sys
import threading

from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank


def receive_cycle() -> None:
    world.recv(source=other, tag=3)


def large_send_cycle() -> None:
    world.send(bytes(1 << 20), dest=other)


def wrong_tag() -> None:
    world.send("text", dest=other, tag=1)
    world.recv(source=other, tag=2)


def skipped_gather() -> None:
    if world.rank == 0:
        world.Dup().gather(1)
    else:
        world.Dup()


def bcast_against_barrier() -> None:
    if world.rank == 0:
        world.Bcast(bytearray(8), root=1)
    else:
        world.Barrier()


def beside_a_thread() -> None:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    receive_cycle()


globals()[sys.argv[1]]()
