"""As much of mlcore's C interface as the comparisons with scikit-learn need, through ctypes.

MLCORE_LIBRARY is the path of libmlcore.so.
"""

import ctypes
import os
from ctypes import byref, c_char, c_double, c_int32, c_int64, c_void_p
from typing import Any

import numpy as np

library = ctypes.CDLL(os.environ["MLCORE_LIBRARY"])
library.mlc_model_report_number.restype = c_double

TYPES = {np.dtype(name): 1 + i for i, name in enumerate(("f4", "f8", "i4", "i8", "u1"))}


class Array(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * 6),
        ("strides", c_int64 * 6),
    ]


class Fault(ctypes.Structure):
    _fields_ = [("status", c_int32), ("message", c_char * 508)]


def argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        strides = tuple(stride // value.itemsize for stride in value.strides)
        return byref(Array(value.ctypes.data, TYPES[value.dtype], value.ndim, value.shape, strides))
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, int):
        return c_int64(value)
    return value.handle if isinstance(value, Handle) else value


def call(name: str, *arguments: Any) -> None:
    """Calls mlc_<name>, whose last parameter is the error."""
    fault = Fault()
    if getattr(library, "mlc_" + name)(*map(argument, arguments), byref(fault)):
        raise RuntimeError(fault.message.decode())


class Handle:
    """Owns one mlc_<noun>."""

    def __init__(self, noun: str) -> None:
        self.handle, self.free = c_void_p(), getattr(library, f"mlc_{noun}_free")

    def __del__(self) -> None:
        self.free(self.handle)


class Dataset(Handle):
    """x is a NumPy array or a SciPy CSR matrix."""

    def __init__(self, x: Any, y: Any = None, weights: Any = None) -> None:
        super().__init__("dataset")
        self.borrowed, self.rows = (x, y, weights), x.shape[0]
        if isinstance(x, np.ndarray):
            call("dataset_new", byref(self.handle), x, y)
        else:
            call(
                "dataset_new_sparse", byref(self.handle), x.indptr, x.indices, x.data, x.shape[1], y
            )
        if weights is not None:
            call("dataset_set_weights", self, weights)


class Model(Handle):
    """Model("linear l2=1", "polynomial degree=2", "standardize")"""

    def __init__(self, description: str, *steps: str) -> None:
        super().__init__("model")
        call("model_new", byref(self.handle), *description.partition(" ")[::2])
        for step in steps:
            call("model_add", self, *step.partition(" ")[::2])

    def fit(self, x: Any, y: Any = None, weights: Any = None) -> "Model":
        call("model_fit", self, Dataset(x, y, weights), None)
        return self

    def partial_fit(self, x: Any, y: Any = None) -> "Model":
        call("model_partial_fit", self, Dataset(x, y))
        return self

    def fill(self, verb: str, x: Any, *shape: int, dtype: str = "f8") -> Any:
        output = np.empty((x.shape[0], *shape), dtype)
        call("model_" + verb, self, Dataset(x), output)
        return output

    def predict(self, x: Any) -> Any:
        if library.mlc_model_classes(self.handle, None):
            return self.fill("predict", x, dtype="i8")
        outputs = library.mlc_model_outputs(self.handle)
        return self.fill("predict", x, *[outputs][: outputs > 1])

    def predict_proba(self, x: Any) -> Any:
        return self.fill("predict_proba", x, max(2, library.mlc_model_outputs(self.handle)))

    def fit_transform(self, x: Any, weights: Any = None) -> Any:
        call("model_build_for", self, Dataset(x, None, weights))
        return self.fill("transform", x, library.mlc_model_features(self.handle))

    def loss(self, x: Any, y: Any = None) -> float:
        loss = c_double()
        call("model_loss", self, Dataset(x, y), byref(loss))
        return loss.value

    def tensor(self, name: str, *shape: int) -> Any:
        output = np.empty(shape)
        call("model_get_tensor", self, name, output)
        return output

    def start_from(self, name: str, values: Any) -> "Model":
        """Builds the model, and sets a tensor whose last axis is the columns."""
        call("model_build", self, c_int32(1), byref(c_int64(values.shape[-1])))
        call("model_set_tensor", self, name, values)
        return self

    def report(self, key: str) -> float:
        return float(library.mlc_model_report_number(self.handle, key.encode()))

    def search(self, x: Any, y: Any, space: str, options: str = "") -> "Study":
        study = Study()
        call(
            "model_search",
            byref(study.handle),
            byref(study.best.handle),
            self,
            Dataset(x, y),
            space,
            options,
        )
        return study

    def cross_validate(self, x: Any, y: Any, options: str = "") -> "Study":
        study = Study()
        call("model_cross_validate", byref(study.handle), self, Dataset(x, y), options)
        return study


class Study(Handle):
    def __init__(self) -> None:
        super().__init__("study")
        self.best = Model.__new__(Model)
        Handle.__init__(self.best, "model")

    def values(self, key: str) -> Any:
        start = ctypes.POINTER(c_double)()
        count = library.mlc_study_values(self.handle, key.encode(), byref(start))
        return np.array(start[:count])


def metric(name: str, truth: Any, predicted: Any, weights: Any = None) -> float:
    value = c_double()
    call("metric", byref(value), name, truth, predicted, weights, None)
    return value.value


def confusion_matrix(truth: Any, predicted: Any, classes: int) -> Any:
    counts = np.empty((classes, classes), "i8")
    call("confusion_matrix", counts, truth, predicted, None, None)
    return counts


def read_idx(path: str) -> Any:
    """For files of bytes."""
    array = Array()
    call("idx_read", byref(array), path)
    shape = array.shape[: array.rank]
    copy = ctypes.string_at(array.data, int(np.prod(shape)))
    library.mlc_free(c_void_p(array.data))
    return np.frombuffer(copy, "u1").reshape(shape)
