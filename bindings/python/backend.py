"""The package's build backend (PEP 517), on the standard library and CMake alone.

Each hook runs in the root of the source tree.
"""
from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

Files = dict[str, bytes]  # the contents of an archive, by their paths in it

SOURCES = [
    "pyproject.toml",
    "CMakeLists.txt",
    "LICENSE",
    "README.md",
    "cmake",
    "include",
    "src",
    "bindings/python/backend.py",
    "bindings/python/mlcore",
]
VERSION, SUMMARY = re.findall(
    r'project\(mlcore VERSION (\S+).*?DESCRIPTION "(.*?)"',
    Path("CMakeLists.txt").read_text("utf-8"),
    re.DOTALL,
)[0]
NAME = f"mlcore-{VERSION}"
METADATA = f"""Metadata-Version: 2.2
Name: mlcore
Version: {VERSION}
Summary: {SUMMARY}
License: MIT
Classifier: Typing :: Typed
Requires-Python: >=3.9
Requires-Dist: numpy>=1.24
Provides-Extra: sklearn
Requires-Dist: scikit-learn>=1.2; extra == "sklearn"
""".encode()

# The library is loaded through ctypes, so one wheel serves every Python on its platform.
TAG = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
WHEEL = f"Wheel-Version: 1.0\nGenerator: mlcore\nRoot-Is-Purelib: false\nTag: {TAG}\n".encode()


def read(source: Path, destination: str) -> Files:
    """A file, or all that are in a folder, as they would lie at `destination`."""
    return {
        Path(destination, path.relative_to(source)).as_posix(): path.read_bytes()
        for path in sorted([source, *source.rglob("*")])
        if path.is_file() and "__pycache__" not in path.parts
    }


def give_up(cause: str) -> None:
    """Ends the build, and names the packages that it needs."""
    listed = re.findall(r"apt:build\) echo ([^;]*)", Path("cmake/packages.sh").read_text())[0]
    packages = " ".join(listed.replace("\\", "").split())
    sys.exit(
        f"\nmlcore cannot be built: {cause}.\nOn Debian and Ubuntu it needs:\n"
        f"  sudo apt-get install {packages}\nFor other systems, see docs/install.md."
    )


def compile_library() -> Files:
    """The stripped library, and the licences of all that it holds."""
    if not shutil.which("cmake"):
        give_up("cmake is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        settings = [
            "-DMLCORE_PROGRAMS=OFF",
            "-DCMAKE_INSTALL_LIBDIR=lib",
            *shlex.split(os.getenv("CMAKE_ARGS", "")),
        ]
        if subprocess.call(["cmake", "-S", ".", "-B", folder, *settings]):
            give_up("CMake failed with the error above")
        jobs = os.getenv("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
        stage = Path(folder, "stage")
        subprocess.check_call(["cmake", "--build", folder, "--parallel", jobs])
        subprocess.check_call(["cmake", "--install", folder, "--strip", "--prefix", stage])
        library = "libmlcore.dylib" if sys.platform == "darwin" else "libmlcore.so"
        return {
            f"mlcore/{library}": (stage / "lib" / library).read_bytes(),
            **read(stage / "share/doc/mlcore", f"{NAME}.dist-info/licenses"),
        }


def record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{path},sha256={digest.decode()},{len(content)}\n"


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Lets pip find that NumPy is missing before it compiles anything."""
    folder = Path(metadata_directory, f"{NAME}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_bytes(METADATA)
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    files = read(Path("bindings/python/mlcore"), "mlcore") | compile_library()
    files[f"{NAME}.dist-info/METADATA"] = METADATA
    files[f"{NAME}.dist-info/WHEEL"] = WHEEL
    record = f"{NAME}.dist-info/RECORD"
    files[record] = ("".join(map(record_line, files, files.values())) + f"{record},,\n").encode()

    wheel = Path(wheel_directory, f"{NAME}-{TAG}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    files = {f"{NAME}/PKG-INFO": METADATA}
    for source in SOURCES:
        files |= read(Path(source), f"{NAME}/{source}")

    sdist = Path(sdist_directory, f"{NAME}.tar.gz")
    with tarfile.open(sdist, "w:gz") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return sdist.name
