"""Rank 1 dies, and the others go on with mpi4py's wheel. It takes three ranks."""

import signal

from mpi4py import MPI
from muster import ulfm

world = MPI.COMM_WORLD
if world.rank == 1:
    signal.raise_signal(signal.SIGKILL)
try:
    world.recv(source=1)
    raise SystemExit("a message came from the dead")
except MPI.Exception as error:
    assert ulfm.is_failure(error)
ulfm.revoke(world)
assert ulfm.is_revoked(world)
survivors = ulfm.shrink(world)
assert ulfm.get_failed(world).Translate_ranks([0], world.group) == [1]
assert ulfm.ack_failed(world) == 1
assert ulfm.agree(world, ~(1 << world.rank)) == ~0b101

inter = MPI.COMM_SELF.Create_intercomm(0, survivors, 1 - survivors.rank)
shrinking, agreeing = ulfm.ishrink(inter), ulfm.iagree(survivors, 6 + survivors.rank)
assert agreeing.wait() == 6
assert shrinking.wait().Get_remote_size() == 1
print(survivors.allreduce(1), "ranks")
