"""Opens each kept model, saved anew, with the safetensors package. Exits with 77 without it."""

import importlib
import importlib.util
import json
import sys
import tempfile
import zlib
from pathlib import Path

import mlcore
import numpy as np


def check(path: Path, model: mlcore.Model, framework: str) -> None:
    with importlib.import_module("safetensors").safe_open(path, framework) as file:
        metadata = file.metadata()
        stored = {name: np.asarray(file.get_tensor(name)) for name in file.keys()}
    own = model.tensors()
    assert {name for name in stored if "/" not in name} == set(own)
    for name, values in own.items():
        assert stored[name].dtype == values.dtype and np.array_equal(stored[name], values), name
    assert json.loads(metadata["description"]) == model.description
    blank = path.read_bytes().replace(metadata["checksum"].encode(), b"00000000", 1)
    assert f"{zlib.crc32(blank):08x}" == metadata["checksum"]


def main() -> int:
    if not importlib.util.find_spec("safetensors"):
        print("Skipped: the package safetensors is not installed.")
        return 77
    frameworks = ["numpy", "pt"] if importlib.util.find_spec("torch") else ["numpy"]
    kept = sorted((Path(__file__).parent / "kept").glob("*.safetensors"))
    with tempfile.TemporaryDirectory() as folder:
        for original in kept:
            model, path = mlcore.load(original), Path(folder) / original.name
            model.save(path, checkpoint=True)
            for framework in frameworks:
                check(path, model, framework)
    print(f"{len(kept)} files open with {' and '.join(frameworks)}.")
    return 0 if kept else 1


if __name__ == "__main__":
    sys.exit(main())
