"""Runs mpi4py's test/main.py, which is the first argument.

One of its modules opens a session as it is imported, and skips the tests of that if it
raises NotImplementedError. For the import alone, this gives it that exception in place
of MPI_ERR_UNSUPPORTED_OPERATION, so that its other tests can run.
"""

import importlib
import runpy
import sys
from pathlib import Path
from unittest import mock

from mpi4py import MPI


def import_probing(module: str, name: str, method: str) -> None:
    real = getattr(MPI, name)

    def probe(*arguments: object) -> object:
        try:
            return getattr(real, method)(*arguments)
        except MPI.Exception as error:
            if error.Get_error_class() == MPI.ERR_UNSUPPORTED_OPERATION:
                raise NotImplementedError from error
            raise

    with mock.patch.object(MPI, name, type(name, (real,), {method: probe})):
        importlib.import_module(module)


def main() -> None:
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    import_probing("test_exceptions", "Session", "Init")
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
