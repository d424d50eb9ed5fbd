"""The C library: finding it, its types and signatures, and turning its failures into Error."""

from __future__ import annotations

import ctypes
import enum
import functools
import json
import os
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_double, c_int, c_int32, c_int64, c_void_p
from typing import Any, NamedTuple

MAX_RANK = 6


class Status(enum.IntEnum):
    """Why a call failed."""

    ARGUMENT = 1
    OPTION = 2
    DATA = 3
    STATE = 4
    MEMORY = 5
    DIVERGED = 6
    FILE = 7


class Error(Exception):
    """Any failure of mlcore. The message names the cause and the place."""

    __module__ = "mlcore"

    def __init__(self, message: str, status: Status = Status.ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class CError(ctypes.Structure):
    _fields_ = [("status", c_int32), ("message", ctypes.c_char * 508)]

    def exception(self) -> Error:
        return Error(self.message.decode(errors="replace"), Status(self.status))


class CArray(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    ]


class CInfo(ctypes.Structure):
    _fields_ = [
        *((name, c_char_p) for name in ("version", "blas", "blas_kernel", "instruction_set")),
        ("blas_is_private", c_int32),
        ("cores", c_int32),
    ]


class CProgress(ctypes.Structure):
    _fields_ = [
        *((name, c_int64) for name in ("epoch", "epochs", "rows_done", "rows", "updates")),
        *((name, c_double) for name in ("loss", "validation_loss", "learning_rate")),
    ]


class CMinimum(ctypes.Structure):
    _fields_ = [
        *((name, c_double) for name in ("value", "gradient_norm")),
        *((name, c_int64) for name in ("iterations", "evaluations", "stop")),
    ]


TYPES: dict[str, Any] = {
    "void": None,
    "int": c_int,
    "i32": c_int32,
    "i64": c_int64,
    "f64": c_double,
    "text": c_char_p,
    "ptr": c_void_p,
    "array": POINTER(CArray),
    "error": POINTER(CError),
    "info": POINTER(CInfo),
}
CALLBACKS: dict[str, Any] = {
    "callback": CFUNCTYPE(c_int, POINTER(CProgress), c_void_p),
    "interrupt": CFUNCTYPE(c_int, c_void_p),
    "chunk_source": CFUNCTYPE(c_int, POINTER(c_void_p), c_int64, c_void_p, c_void_p),
    "objective": CFUNCTYPE(c_int, c_void_p, c_int64, POINTER(c_double), c_void_p, c_void_p),
}

# The result and the arguments of each function, whose name here lacks its "mlc_".
SIGNATURES = {
    "free": "void ptr",
    "stop_name": "text int",
    "library_info": "info",
    "library_options_json": "int ptr error",
    "dataset_new": "int ptr array array error",
    "dataset_new_sparse": "int ptr array array array i64 array error",
    "dataset_new_stream": "int ptr ptr ptr error",
    "dataset_new_subset": "int ptr ptr array error",
    "dataset_new_windows": "int ptr array array text error",
    "dataset_free": "void ptr",
    "dataset_set_weights": "int ptr array error",
    "dataset_set_groups": "int ptr array error",
    "dataset_set_lengths": "int ptr array error",
    "dataset_set_target_lengths": "int ptr array error",
    "dataset_set_classes": "int ptr array error",
    "dataset_set_column_names": "int ptr ptr i64 error",
    "dataset_set_class_names": "int ptr ptr i64 error",
    "dataset_columns": "i64 ptr",
    "dataset_rows": "i64 ptr",
    "dataset_get_rows": "int ptr array error",
    "dataset_get_targets": "int ptr array error",
    "dataset_split": "int ptr ptr ptr ptr text error",
    "dataset_fold": "int ptr ptr ptr i64 text error",
    "model_new": "int ptr text text error",
    "model_clone": "int ptr ptr error",
    "model_free": "void ptr",
    "model_set": "int ptr text error",
    "model_add": "int ptr text text error",
    "model_build": "int ptr i32 ptr error",
    "model_build_for": "int ptr ptr error",
    "model_description_json": "int ptr ptr error",
    "model_report_json": "int ptr ptr error",
    "model_stop": "int ptr",
    "model_class_name": "text ptr i64",
    "model_column_name": "text ptr i64",
    "model_set_callback": "int ptr ptr ptr error",
    "model_set_interrupt": "int ptr ptr ptr error",
    "model_fit": "int ptr ptr ptr error",
    "model_partial_fit": "int ptr ptr error",
    "model_predict": "int ptr ptr array error",
    "model_predict_proba": "int ptr ptr array error",
    "model_predict_scores": "int ptr ptr array error",
    "model_decode": "int ptr ptr text array array error",
    "decode": "int array array array text array array error",
    "model_predict_interval": "int ptr ptr f64 array array error",
    "model_row_losses": "int ptr ptr array error",
    "model_score": "int ptr ptr text ptr error",
    "model_calibrate": "int ptr ptr error",
    "model_outputs": "i64 ptr",
    "model_positions": "i64 ptr i64",
    "model_features": "i64 ptr",
    "model_transform": "int ptr ptr array error",
    "model_coefficients": "int ptr array array error",
    "model_standard_errors": "int ptr array array error",
    "model_tensor_count": "i64 ptr",
    "model_tensor_info": "int ptr i64 ptr array error",
    "model_get_tensor": "int ptr text array error",
    "model_set_tensor": "int ptr text array error",
    "model_forward_ragged": "int ptr array array int array error",
    "model_backward": "int ptr array array error",
    "model_get_gradient": "int ptr text array error",
    "model_step": "int ptr error",
    "model_clear_gradients": "int ptr error",
    "model_summary_json": "int ptr ptr error",
    "model_layer_info": "int ptr text ptr array error",
    "model_activations": "int ptr text ptr array error",
    "model_input_gradient": "int ptr text i64 ptr array error",
    "model_maximize": "int ptr text i64 ptr text array ptr error",
    "model_save": "int ptr text error",
    "model_save_checkpoint": "int ptr text error",
    "model_save_memory": "int ptr int ptr ptr error",
    "model_load": "int ptr text error",
    "model_load_memory": "int ptr ptr i64 error",
    "model_import_pytorch": "int ptr text text error",
    "model_cross_validate": "int ptr ptr ptr text error",
    "model_search": "int ptr ptr ptr ptr text text error",
    "model_validation_curve": "int ptr ptr ptr text text error",
    "model_learning_curve": "int ptr ptr ptr text error",
    "model_bias_variance": "int ptr ptr ptr text ptr ptr ptr error",
    "predictor_new": "int ptr ptr error",
    "predictor_new_stepping": "int ptr ptr error",
    "predictor_reset": "void ptr",
    "predictor_clone": "int ptr ptr error",
    "predictor_free": "void ptr",
    "predictor_positions": "i64 ptr i64",
    "predictor_predict": "int ptr array array error",
    "predictor_predict_proba": "int ptr array array error",
    "predictor_predict_scores": "int ptr array array error",
    "metric": "int ptr text array array array array error",
    "sequence_metric": "int ptr text array array array array array error",
    "confusion_matrix": "int array array array array array error",
    "study_free": "void ptr",
    "study_values": "i64 ptr text ptr",
    "study_json": "int ptr ptr error",
    "study_model": "int ptr ptr i64 error",
    "study_predict": "int ptr ptr array error",
    "study_predict_proba": "int ptr ptr array error",
    "study_classes": "i64 ptr ptr",
    "optimizer_new": "int ptr text text i64 error",
    "optimizer_free": "void ptr",
    "optimizer_set_number": "int ptr text f64 error",
    "optimizer_step_f32": "int ptr ptr ptr error",
    "optimizer_step_f64": "int ptr ptr ptr error",
    "optimizer_learning_rate": "f64 ptr",
    "optimizer_minimize": "int ptr ptr ptr ptr ptr error",
    "gradient_check": "int ptr ptr ptr i64 ptr ptr error",
}


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    """Loaded on first use. Each call into it releases the GIL."""
    own = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libmlcore.so")
    try:
        return ctypes.CDLL(os.environ.get("MLCORE_LIBRARY") or own)
    except OSError as cause:
        advice = "install mlcore from a wheel, or set MLCORE_LIBRARY to the path of libmlcore.so"
        raise Error(f"cannot load the C library ({cause}); {advice}", Status.FILE) from None


@functools.lru_cache(maxsize=None)
def function(name: str) -> Any:
    try:
        found: Any = library()["mlc_" + name]
    except AttributeError as cause:
        raise Error(f"the C library does not suit this package ({cause})", Status.FILE) from None
    found.restype, *found.argtypes = (TYPES[word] for word in SIGNATURES[name].split())
    return found


def call(name: str, *arguments: object) -> None:
    """Calls a function whose last argument, left out here, is an mlc_error."""
    error = CError()
    if function(name)(*arguments, error):
        raise error.exception()


def call_for_json(name: str, *arguments: object) -> Any:
    text = c_char_p()
    try:
        call(name, *arguments, byref(text))
        return json.loads(text.value or b"")
    finally:
        function("free")(text)


class Handle(c_void_p):
    """Owns a C object, and keeps alive what that borrows. A call holds a reference to each of its
    arguments, so no thread can free an object that another is using."""

    def __init__(self, noun: str, *borrowed: object) -> None:
        self.borrowed = list(borrowed)
        self._free = function(noun + "_free")

    def __del__(self) -> None:
        if self.value:
            self._free(self)


def make(noun: str, name: str, *arguments: object) -> Handle:
    """Calls a function whose first argument receives a new object."""
    handle = Handle(noun)
    call(name, byref(handle), *arguments)
    return handle


class Info(NamedTuple):
    version: str
    blas: str
    blas_kernel: str
    instruction_set: str
    blas_is_private: bool
    cores: int
    path: str


def info() -> Info:
    """Describes the C library in use."""
    c = function("library_info")().contents
    version, blas, kernel, instructions = (getattr(c, name).decode() for name in Info._fields[:4])
    private = bool(c.blas_is_private)
    return Info(version, blas, kernel, instructions, private, c.cores, library()._name)


def options() -> Any:
    """Every model kind, layer, transform, loss, optimizer and metric, with its options."""
    return call_for_json("library_options_json")
