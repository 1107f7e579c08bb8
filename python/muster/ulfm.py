"""Fault tolerance for the communicators of mpi4py, whose wheel never calls the real functions.

Run the program with `mpiexec --with-ft ulfm`. Errors are raised as `MPI.Exception`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Generic, TypeVar

from mpi4py import MPI

__all__ = [
    "ERR_PROC_FAILED",
    "ERR_PROC_FAILED_PENDING",
    "ERR_REVOKED",
    "Pending",
    "ack_failed",
    "agree",
    "get_failed",
    "iagree",
    "is_failure",
    "is_revoked",
    "ishrink",
    "revoke",
    "shrink",
]

ERR_PROC_FAILED = 101
ERR_PROC_FAILED_PENDING = 102
ERR_REVOKED = 103

_T = TypeVar("_T")
_Comm = TypeVar("_Comm", bound=MPI.Comm)

if "Muster" not in MPI.Get_library_version():
    raise ImportError(
        f"mpi4py has loaded another MPI: {MPI.Get_library_version().splitlines()[0]}"
    )

# A search from mpi4py's own module finds the library that it uses, of either ABI.
_library = ctypes.CDLL(MPI.__file__)
_Handle = (
    ctypes.c_uint
    if MPI._sizeof(MPI.Comm) == ctypes.sizeof(ctypes.c_uint)
    else ctypes.c_size_t
)


def _call(name: str, comm: MPI.Comm, *arguments: object) -> None:
    code = getattr(_library, f"MPIX_Comm_{name}")(_Handle(comm.handle), *arguments)
    if code != MPI.SUCCESS:
        raise MPI.Exception(code)


def is_failure(error: MPI.Exception) -> bool:
    """Whether a death or a revocation caused this error."""
    return error.Get_error_class() in (
        ERR_PROC_FAILED,
        ERR_PROC_FAILED_PENDING,
        ERR_REVOKED,
    )


def revoke(comm: MPI.Comm) -> None:
    """End the present and future communication on `comm` at all its members."""
    _call("revoke", comm)


def is_revoked(comm: MPI.Comm) -> bool:
    """Whether this process has heard that `comm` is revoked."""
    flag = ctypes.c_int()
    _call("is_revoked", comm, ctypes.byref(flag))
    return bool(flag)


def get_failed(comm: MPI.Comm) -> MPI.Group:
    """The members that this process knows to be dead."""
    group = _Handle()
    _call("get_failed", comm, ctypes.byref(group))
    return MPI.Group.fromhandle(group.value)


def ack_failed(comm: MPI.Comm, num_to_ack: int | None = None) -> int:
    """Acknowledge the first deaths, by default all. Return how many are acknowledged."""
    most, acked = 2**31 - 1, ctypes.c_int()
    count = most if num_to_ack is None else max(-1, min(num_to_ack, most))
    _call("ack_failed", comm, count, ctypes.byref(acked))
    return acked.value


def agree(comm: MPI.Comm, flag: int) -> int:
    """The bitwise AND of the survivors' flags. All raise alike if a death is unacknowledged."""
    value = ctypes.c_int(flag)
    _call("agree", comm, ctypes.byref(value))
    return value.value


def shrink(comm: _Comm) -> _Comm:
    """A communicator of the survivors."""
    survivors = _Handle()
    _call("shrink", comm, ctypes.byref(survivors))
    return _like(comm, survivors.value)


def _like(comm: _Comm, handle: int) -> _Comm:
    return type(comm)(MPI.Comm.fromhandle(handle))


class Pending(Generic[_T]):
    """The result of a nonblocking call. `request` may also be completed along with others."""

    # The library writes to the results of these, even if the program drops them.
    _in_flight: set[Pending[_T]] = set()

    def __init__(self, request: int, result: Callable[[], _T]) -> None:
        self.request = MPI.Request.fromhandle(request)
        self._result = result
        self._in_flight.difference_update(
            [it for it in self._in_flight.copy() if not it.request]
        )
        self._in_flight.add(self)

    def wait(self) -> _T:
        self.request.Wait()
        return self._result()


def iagree(comm: MPI.Comm, flag: int) -> Pending[int]:
    """Start `agree`."""
    value, request = ctypes.c_int(flag), _Handle()
    _call("iagree", comm, ctypes.byref(value), ctypes.byref(request))
    return Pending(request.value, lambda: value.value)


def ishrink(comm: _Comm) -> Pending[_Comm]:
    """Start `shrink`."""
    survivors, request = _Handle(), _Handle()
    _call("ishrink", comm, ctypes.byref(survivors), ctypes.byref(request))
    return Pending(request.value, lambda: _like(comm, survivors.value))
