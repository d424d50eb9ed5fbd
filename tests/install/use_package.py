"""What a user does with the installed package: it trains, saves, loads and predicts."""
import sys
from importlib import metadata
from pathlib import Path

import numpy as np

import mlcore

assert Path(sys.prefix) in Path(mlcore.__file__).parents
assert mlcore.__version__ == metadata.version("mlcore")
assert "sklearn" not in sys.modules

files = {path.name: path for path in metadata.files("mlcore") or []}
assert {"py.typed", "copyright", "copyright.openblas", "copyright.lapack"} <= files.keys()
assert b".symtab" not in files["libmlcore.so"].read_binary(), "the library is not stripped"
assert str(files["libmlcore.so"].locate()) in Path("/proc/self/maps").read_text()

x = np.random.default_rng(0).normal(size=(400, 2))
y = np.where(x[:, 0] * x[:, 1] > 0, "same", "opposite")
model = mlcore.Model("network", epochs=100).add("dense", units=32, activation="relu").add("dense")
model.fit(x, y).save("signs.safetensors")
loaded = mlcore.load("signs.safetensors")
assert np.array_equal(loaded.predict_proba(x), model.predict_proba(x))
assert np.mean(loaded.predict(x) == y) > 0.95
print(f"mlcore {mlcore.__version__} works in {Path(sys.prefix).name}.")
