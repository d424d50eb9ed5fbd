"""Checks that each folder uses only those above it, and that the kernels keep their secrets."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROOMS = ["base", "kernels", "optimizer", "data", "io", "layers", "training", "models",
         "evaluation", "library"]
OUTSIDE = ["src/report", "bench", "examples"]


def faults(path: Path) -> Iterator[str]:
    name, text = path.relative_to(ROOT).as_posix(), path.read_text()
    if name.startswith(tuple(OUTSIDE)):
        allowed = []
    elif (room := name.split("/")[1]) in ROOMS:
        allowed = ROOMS[:ROOMS.index(room) + 1]
    else:
        yield f"{name} is in no known folder"
        return
    for used in re.findall(r'#include "(?:\.\./|src/)*(\w+)/', text):
        if used in ROOMS and used not in allowed:
            yield f"{name} may not include from {used}/"
    if not name.startswith("src/kernels/") and re.search(r"cblas_|LAPACKE_", text):
        yield f"{name} calls the BLAS or LAPACK outside src/kernels"
    if name != "src/kernels/vector.h" and re.search(r"intrin\.h|arm_neon\.h", text):
        yield f"{name} has intrinsics, which belong in src/kernels/vector.h"


if __name__ == "__main__":
    files = [path for top in ("src", "bench", "examples") for path in (ROOT / top).rglob("*.[ch]")]
    sys.exit("\n".join(fault for path in sorted(files) for fault in faults(path)) or 0)
