"""Makes the wheel `muster-mpi`: for pip, or from an install as `build_backend.py PREFIX DIR`."""

from __future__ import annotations

import base64
import hashlib
import platform
import re
import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(
    r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE
)[0]
NAME = f"muster_mpi-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: muster-mpi
Version: {VERSION}
Summary: An implementation of MPI-5.0 with the ABI of MPICH
Requires-Python: >=3.9
Provides-Extra: ulfm
Requires-Dist: mpi4py>=4; extra == "ulfm"
"""
WRAPPER = (
    '#!/bin/sh\nself=$(readlink -f -- "$0") && exec "${{self%/*}}/muster" {name} "$@"\n'
)


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: object = None,
) -> str:
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run(
            ["cargo", "xtask", "install", "--prefix", prefix], cwd=ROOT, check=True
        )
        return pack(Path(prefix), Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    options = [f"--prefix={NAME}/", f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}"]
    subprocess.run(
        ["git", "archive", *options, "-o", archive, "HEAD"], cwd=ROOT, check=True
    )
    return archive.name


def contents(path: Path) -> bytes:
    """A wheel holds no links, so each becomes a file that does its job."""
    # A shell would drop some of the variables that mpiexec has to pass on.
    if not path.is_symlink() or path.name in ("mpiexec", "mpirun"):
        return path.read_bytes()
    if path.parent.name == "bin":
        return WRAPPER.format(name=path.name).encode()
    if path.suffix == ".so":
        return f"INPUT({path.resolve().name})\n".encode()
    with tempfile.TemporaryDirectory() as directory:
        library, flags = Path(directory, path.name), "-Wl,--no-as-needed,-rpath,$ORIGIN"
        empty = ["-shared", "-nostdlib", f"-Wl,-soname,{path.name}", "-o", str(library)]
        subprocess.run(["cc", *empty, flags, path.resolve()], check=True)
        return library.read_bytes()


def pack(prefix: Path, directory: Path) -> str:
    files = {
        f"{NAME}.data/data/{path.relative_to(prefix)}": (
            contents(path),
            path.stat().st_mode,
        )
        for path in sorted(prefix.rglob("*"))
        if path.is_file() and not path.is_relative_to(prefix / "lib/muster")
    }
    needed = b"".join(data for data, _ in files.values() if data.startswith(b"\x7fELF"))
    glibc = max(int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", needed))
    tag = f"py3-none-manylinux_2_{glibc}_{platform.machine()}"

    texts = {
        f"muster/{path.name}": path.read_text()
        for path in sorted((ROOT / "python/muster").iterdir())
        if path.is_file()
    }
    texts[f"{NAME}.dist-info/METADATA"] = METADATA
    texts[f"{NAME}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    plain = stat.S_IFREG | 0o644
    files |= {name: (text.encode(), plain) for name, text in texts.items()}
    record = f"{NAME}.dist-info/RECORD"
    lines = [
        f"{name},sha256={digest(data)},{len(data)}\n"
        for name, (data, _) in files.items()
    ]
    files[record] = ("".join([*lines, f"{record},,\n"]).encode(), plain)

    wheel = directory / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, (data, mode) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


if __name__ == "__main__":
    print(pack(*map(Path, sys.argv[1:])))
