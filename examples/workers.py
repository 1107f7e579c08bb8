"""workers.c in Python, with a wildcard receive. It needs mpi4py built from source.

mpiexec --with-ft ulfm -n 6 python workers.py
"""

import contextlib
import math
import signal
import sys

from mpi4py import MPI

TASKS, SPAN, PRIMES_BELOW_A_MILLION = 100, 10_000, 78_498


def count_primes(task: int) -> int:
    low, high = max(task * SPAN, 2), (task + 1) * SPAN
    numbers = set(range(low, high))
    for divisor in range(2, math.isqrt(high) + 1):
        first = divisor * max(divisor, math.ceil(low / divisor))
        numbers.difference_update(range(first, high, divisor))
    return len(numbers)


def work(manager: MPI.Intercomm) -> None:
    while (task := manager.recv(source=0)) is not None:
        count = count_primes(task)
        if manager.Get_rank() % 2 == 1:
            signal.raise_signal(signal.SIGKILL)
        manager.send(count, dest=0)


def dead_workers(team: MPI.Intercomm) -> list[int]:
    """Acknowledges the known deaths, so that a wildcard waits again, and lists them."""
    # With no argument, mpi4py acknowledges only as many as the local group has members.
    count = team.Ack_failed(team.Get_remote_size())
    failed, workers = team.Get_failed(), team.Get_remote_group()
    ranks = failed.Translate_ranks(range(count), workers)
    failed.free()
    workers.free()
    return list(ranks)


def manage(team: MPI.Intercomm) -> int:
    size, status = team.Get_remote_size(), MPI.Status()
    waiting, living = list(range(TASKS)), set(range(size))
    busy: dict[int, int] = {}
    answers: list[int] = []
    while len(answers) < TASKS and living:
        try:
            for worker in sorted(living - busy.keys())[: len(waiting)]:
                busy[worker] = waiting.pop()
                team.send(busy[worker], dest=worker)
            answer = team.recv(source=MPI.ANY_SOURCE, status=status)
            # An answer counts unless its task has been taken back.
            if busy.pop(status.Get_source(), None) is not None:
                answers.append(answer)
        except MPI.Exception as error:
            if error.Get_error_class() != MPI.ERR_PROC_FAILED:
                raise
            living.difference_update(dead_workers(team))
            waiting.extend(busy.pop(worker) for worker in busy.keys() - living)
    for worker in living:
        with contextlib.suppress(MPI.Exception):
            team.send(None, dest=worker)
    lost = f"with {size - len(living)} of {size} workers lost"
    print(f"{sum(answers)} primes from {len(answers)} tasks, {lost}")
    return 0 if sum(answers) == PRIMES_BELOW_A_MILLION else 1


def main() -> int:
    world = MPI.COMM_WORLD
    if world.Get_size() < 2:
        sys.exit("workers.py: run this on 2 or more ranks")
    is_manager = world.Get_rank() == 0
    side = MPI.Intracomm(world.Split(int(is_manager)))
    bridge = side.Create_intercomm(0, world, int(is_manager))
    # A death could still fail a slower rank's creation, but never an agreement.
    with contextlib.suppress(MPI.Exception):
        bridge.Agree(1)
    if is_manager:
        return manage(bridge)
    work(bridge)
    return 0


if __name__ == "__main__":
    sys.exit(main())
