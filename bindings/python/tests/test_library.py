"""The package against the headers, and as a guest in a process."""

import ctypes
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlcore
from mlcore import _library

FOLDER = Path(__file__).parents[3] / "include" / "mlcore"
HEADERS = re.sub(r"/\*.*?\*/", "", "".join(p.read_text() for p in FOLDER.glob("*.h")), flags=re.S)
WORDS = {
    **dict.fromkeys(["int", "mlc_status", "mlc_stop"], "int"),
    **dict.fromkeys(["mlc_callback", "mlc_interrupt", "mlc_chunk_source", "mlc_objective"], "ptr"),
    **{"void": "void", "int32_t": "i32", "int64_t": "i64", "double": "f64", "char*": "text"},
    **{"mlc_array*": "array", "mlc_error*": "error", "mlc_info*": "info"},
}


def word(c_type):
    c_type = re.sub(r"\bconst\b|\s", "", c_type)
    return WORDS.get(c_type, "ptr") if "*" in c_type else WORDS[c_type]


def words(result, parameters):
    types = [re.sub(r"\w+$", "", p.strip()) for p in parameters.split(",") if p != "void"]
    return [word(c_type) for c_type in [result, *types]]


def run(code, **variables):
    command = [sys.executable, "-c", code]
    environment = {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_signatures_are_those_of_the_headers():
    found = re.findall(r"^MLC_API (?!MLC_VIEW)([\w *]+?)mlc_(\w+)\(([^)]*)\)", HEADERS, re.M)
    declared = {name: words(result, parameters) for result, name, parameters in found}
    for name, signature in _library.SIGNATURES.items():
        assert signature.split() == declared[name], name
        _library.function(name)


def test_callbacks_are_those_of_the_headers():
    found = re.findall(r"typedef (\w+) \(\*mlc_(\w+)\)\(([^)]*)\)", HEADERS)
    scalars = {ctypes.c_int: "int", ctypes.c_int64: "i64"}
    assert {name for _, name, _ in found} == set(_library.CALLBACKS)
    for result, name, parameters in found:
        ours = _library.CALLBACKS[name]
        expected = [w.replace("error", "ptr") for w in words(result, parameters)]
        assert [scalars.get(t, "ptr") for t in (ours._restype_, *ours._argtypes_)] == expected


@pytest.mark.parametrize("name", ["error", "array", "info", "progress", "minimum"])
def test_structs_are_those_of_the_headers(name):
    body = re.search(rf"struct mlc_{name} {{(.*?)}}", HEADERS, re.S)[1]
    types = {**_library.TYPES, "char": ctypes.c_char}
    expected = []
    for c_type, members in re.findall(r"((?:const )?\w+ \*?)([^;]+);", body):
        base = types["char" if c_type == "char " else word(c_type)]
        for member, size in re.findall(
            r"(\w+)(?:\[(\d+)\])?", members.replace("MLC_MAX_RANK", "6")
        ):
            expected.append((member, base * int(size) if size else base))
    assert getattr(_library, "C" + name.title())._fields_ == expected


def test_statuses_are_those_of_the_headers():
    declared = {name: int(n) for name, n in re.findall(r"MLC_ERROR_(\w+) = (\d+)", HEADERS)}
    assert {status.name: status.value for status in mlcore.Status} == declared


def test_an_error_keeps_its_status_through_pickling():
    with pytest.raises(mlcore.Error, match="did you mean epochs") as caught:
        mlcore.Model("network", epoch=3)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.status) == (str(caught.value), mlcore.Status.OPTION)


def test_the_library_describes_itself():
    assert mlcore.__version__ == mlcore.info().version and mlcore.info().cores >= 1
    assert "kmeans" in str(mlcore.options())


def test_importing_loads_little_and_a_missing_library_is_explained(tmp_path):
    code = "import sys, mlcore; print({'pandas', 'scipy'} & set(sys.modules)); mlcore.info()"
    result = run(code, MLCORE_LIBRARY=str(tmp_path / "absent.so"))
    assert result.stdout == "set()\n"
    assert "absent.so" in result.stderr and "set MLCORE_LIBRARY" in result.stderr


def test_numpy_and_mlcore_keep_their_own_thread_counts():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    if not mlcore.info().blas_is_private:
        pytest.skip("the BLAS is shared")
    x = np.random.default_rng(0).normal(size=(2000, 200))
    before, cores = threadpoolctl.threadpool_info(), mlcore.info().cores
    weights = mlcore.Model("linear", threads=2).fit(x, x[:, 0] ** 2).tensors()["weights"]
    assert threadpoolctl.threadpool_info() == before
    for limit in 1, 3:
        with threadpoolctl.threadpool_limits(limit):
            limited = threadpoolctl.threadpool_info()
            again = mlcore.Model("linear", threads=2).fit(x, x[:, 0] ** 2).tensors()["weights"]
            assert threadpoolctl.threadpool_info() == limited and mlcore.info().cores == cores
        assert np.array_equal(again, weights)


def test_the_interpreter_exits_while_daemons_fit_and_predict():
    result = run(
        """
import threading, mlcore
x, y = [[0.0], [1.0]], [0.0, 1.0]
began = threading.Event()
endless = mlcore.Model("linear", optimizer="sgd", epochs=1e12, tolerance=0)
fitted = mlcore.Model("linear").fit(x, y)
def predict():
    while True:
        fitted.predict(x)
for work in predict, lambda: endless.fit(x, y, callback=lambda _: began.set()):
    threading.Thread(target=work, daemon=True).start()
began.wait()
"""
    )
    assert (result.returncode, result.stderr) == (0, "")
