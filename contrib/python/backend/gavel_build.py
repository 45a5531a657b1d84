"""Builds the package with the standard library alone, as PEP 517 and PEP 660 describe.

Setuptools writes into the source directory, which users may not do where Gavel is
installed, and pip would have to download it. Run as a program, this builds the wheel
into the directory that is named.
"""

from __future__ import annotations

import ast
import base64
import hashlib
import io
import re
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent
PACKAGE = "gavel_slurm"
# The wrapper carries the adapter, and puts it on PYTHONPATH itself.
LEFT_OUT = SOURCE / PACKAGE / "adapter"
WHEEL = "Wheel-Version: 1.0\nGenerator: gavel_build\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _project(key: str) -> Any:
    """Reads a value of one line from [project]. Python has no TOML reader before 3.11."""
    table = (SOURCE / "pyproject.toml").read_text("utf-8").split("\n[project]\n")[1].split("\n[")[0]
    found = re.search(rf"^{key} = (.+)$", table, re.MULTILINE)
    if found is None:
        raise ValueError(f"pyproject.toml has no {key} under [project]")
    return ast.literal_eval(found[1])


def _stem() -> str:
    return f"{PACKAGE}-{_project('version')}"


def _metadata() -> bytes:
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {_project('name')}",
        f"Version: {_project('version')}",
        f"Summary: {_project('description')}",
        f"Requires-Python: {_project('requires-python')}",
        *(f"Classifier: {classifier}" for classifier in _project("classifiers")),
        "Description-Content-Type: text/markdown",
        "",
        (SOURCE / _project("readme")).read_text("utf-8"),
    ]
    return "\n".join(lines).encode()


def _package_files() -> dict[str, bytes]:
    files = {}
    for path in sorted((SOURCE / PACKAGE).rglob("*")):
        name = path.relative_to(SOURCE)
        stray = any(part.startswith(".") or part == "__pycache__" for part in name.parts)
        if path.is_file() and not stray and path.suffix != ".go" and LEFT_OUT not in path.parents:
            files[name.as_posix()] = path.read_bytes()
    return files


def _write_wheel(directory: str, files: dict[str, bytes]) -> str:
    info = f"{_stem()}.dist-info"
    files = {**files, f"{info}/METADATA": _metadata(), f"{info}/WHEEL": WHEEL.encode()}
    record = ""
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = f"{_stem()}-py3-none-any.whl"
    with zipfile.ZipFile(Path(directory, wheel), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # its date is fixed, so that builds are alike
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return _write_wheel(wheel_directory, _package_files())


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return _write_wheel(wheel_directory, {f"{PACKAGE}.pth": f"{SOURCE}\n".encode()})


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    files = {**_package_files(), "PKG-INFO": _metadata()}
    for name in ["pyproject.toml", _project("readme"), "backend/gavel_build.py"]:
        files[name] = (SOURCE / name).read_bytes()
    sdist = f"{_stem()}.tar.gz"
    with tarfile.open(Path(sdist_directory, sdist), "w:gz", format=tarfile.PAX_FORMAT) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"{_stem()}/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return sdist


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: gavel_build.py DIRECTORY")
    print(build_wheel(sys.argv[1]))
