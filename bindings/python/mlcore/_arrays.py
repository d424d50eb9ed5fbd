"""Whatever holds numbers, as arrays that the library can view: in place if possible."""

from __future__ import annotations

import decimal
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._library import MAX_RANK, CArray, Error, Status
from ._text import Names

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]
else:
    Array = np.ndarray

# In the order of mlc_type, which counts from 1.
DTYPES: list[np.dtype[Any]] = [np.dtype(name) for name in ("f4", "f8", "i4", "i8", "u1")]
TYPE_OF = {dtype: number for number, dtype in enumerate(DTYPES, 1)}


class Sparse(NamedTuple):
    starts: Array
    indices: Array
    values: Array
    shape: tuple[int, int]


def view(array: Array | None) -> CArray | None:
    """Of an array from `numeric`, which the view keeps alive."""
    if array is None:
        return None
    strides = tuple([stride // array.itemsize for stride in array.strides])
    result = CArray(array.ctypes.data, TYPE_OF[array.dtype], array.ndim, array.shape, strides)
    result.owner = array
    return result


def is_missing(value: object) -> bool:
    return value is None or value is np.ma.masked or type(value).__name__ == "NAType"


def _from_objects(array: Array, name: str) -> Array:
    values = array.ravel().tolist()
    for place, value in enumerate(values):
        if is_missing(value):
            values[place] = np.nan
        elif isinstance(value, (numbers.Integral, np.bool_)):
            if not -(2**63) <= int(value) < 2**63:
                raise Error(f"{name} holds {value}, which is beyond int64", Status.DATA)
            values[place] = int(value)
        elif isinstance(value, (numbers.Real, decimal.Decimal)):
            values[place] = float(value)
        else:
            row = place // (array.size // len(array))
            raise Error(f"{name} holds {value!r} at row {row}, which is not a number", Status.DATA)
    return np.array(values).reshape(array.shape)


def _wider(array: Array, name: str) -> Array:
    """In the narrowest type of the library's that holds every value."""
    kind, size = array.dtype.kind, array.itemsize
    if kind == "b":
        return array.view(np.uint8)
    if kind == "O":
        return _from_objects(array, name)
    if kind == "f":
        return array.astype(np.float32 if size <= 4 else np.float64)
    if kind not in "iu":
        what = (
            "text" if kind in "UT" else "bytes" if kind == "S" else f"values of type {array.dtype}"
        )
        raise Error(f"{name} holds {what}, not real numbers", Status.DATA)
    if kind == "u" and size == 8 and array.size and int(array.max()) >= 2**63:
        raise Error(f"{name} holds {array.max()}, which is beyond int64", Status.DATA)
    return array.astype(np.int32 if np.can_cast(array.dtype, np.int32) else np.int64)


def plain(values: Any, name: str) -> Array:
    """A NumPy array of any type. Masked and missing numbers become NaN."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "tocsr"):
        raise Error(f"{name} cannot be sparse here")
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        data = np.asarray(values)
        return np.where(
            getattr(values, "mask"), np.nan, data if data.dtype.kind in "biuf" else data.astype("O")
        )
    nullable = getattr(getattr(values, "dtype", None), "numpy_dtype", None)
    if nullable is not None and nullable.kind in "biuf" and hasattr(values, "isna"):
        if values.isna().any():
            return np.asarray(values.astype("Float64").to_numpy(np.float64, na_value=np.nan))
        return np.asarray(values.to_numpy(nullable))
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as cause:
        hint = " Pad sequences to one size, and give their `lengths`." if name == "x" else ""
        raise Error(f"{name} is not an array: {cause}{hint}") from None
    # NumPy would spell out the numbers in a list that also holds text.
    is_spelt = array.dtype.kind in "US" and isinstance(values, (list, tuple))
    return np.asarray(values, object) if is_spelt else array


def is_frame(values: object) -> bool:
    return hasattr(values, "columns") and hasattr(values, "dtypes")


def _from_frame(frame: Any, name: str) -> Array:
    dtypes = set(frame.dtypes)
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return np.asarray(frame.to_numpy(np.result_type(*dtypes)))
    columns = [
        numeric(frame.iloc[:, i] if hasattr(frame, "iloc") else frame[c], f"column {c!r} of {name}")
        for i, c in enumerate(frame.columns)
    ]
    return np.stack(columns).T if columns else np.empty((len(frame), 0))


def numeric(values: Any, name: str) -> Array:
    array = _from_frame(values, name) if is_frame(values) else plain(values, name)
    if not 1 <= array.ndim <= MAX_RANK:
        raise Error(
            f"{name} must be an array of 1 to {MAX_RANK} axes, not {type(values).__name__}"
            f" with {array.ndim}"
        )
    if array.dtype not in TYPE_OF:
        array = _wider(array, name)
    size = array.itemsize
    is_regular = array.flags.aligned and not any([stride % size for stride in array.strides])
    return array if is_regular else array.copy()


def optional(values: Any, name: str) -> Array | None:
    return None if values is None else numeric(values, name)


def _from_sparse(matrix: Any) -> Sparse:
    if len(matrix.shape) != 2:
        raise Error(f"a sparse x must have 2 axes, not {len(matrix.shape)}")
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    parts = (rows.indptr, rows.indices, rows.data)
    starts, indices, values = (np.ascontiguousarray(numeric(part, "x")) for part in parts)
    return Sparse(starts, indices, values, rows.shape)


def places(given: Sequence[object], wanted: Names) -> list[int] | None:
    """Where the wanted columns are among the given ones; None if they are the same."""
    if tuple(given) == wanted:
        return None
    place = {name: i for i, name in enumerate(given)}
    repeated = {name for i, name in enumerate(given) if place[name] != i}
    for name in wanted:
        if name not in place or name in repeated:
            fault = "has more than one" if name in repeated else "lacks the"
            raise Error(f"x {fault} column {name!r}, which the model needs", Status.DATA)
    return [place[name] for name in wanted]


def check_order(leader: Any, name: str, **others: Any) -> None:
    """Refuses pandas objects that index the same rows in different orders. Whether they are meant
    to be paired by position or by index cannot be told."""
    index: Any = getattr(leader, "index", None)
    if not hasattr(index, "nlevels"):
        return
    for other_name, other in others.items():
        theirs: Any = getattr(other, "index", None)
        is_alike = getattr(theirs, "nlevels", 0) == index.nlevels and len(theirs) == len(index)
        if not is_alike or index.equals(theirs):
            continue
        if index.isin(theirs).all() and theirs.isin(index).all():
            raise Error(
                f"{other_name} has the index of {name} in another order: pass {other_name}.loc["
                f"{name}.index] to pair the rows by index, or {other_name}.to_numpy() by position",
                Status.DATA,
            )


def _by_name(row: Any, wanted: Names) -> Any:
    """The wanted values of a dict or a Series with names. Any other row is taken by position."""
    given = list(row.keys()) if hasattr(row, "keys") else []
    if not any(isinstance(name, str) for name in given):
        return row
    order = places(tuple(map(str, given)), wanted) or range(len(given))
    return [row[given[i]] for i in order]


def features(x: Any, wanted: Names = ()) -> tuple[Array | Sparse, Names]:
    """x and the names of its columns. Of a frame with names, the wanted columns, if any."""
    if hasattr(x, "tocsr"):
        return _from_sparse(x), ()
    if wanted and isinstance(x, list) and x and hasattr(x[0], "keys"):
        return numeric([_by_name(row, wanted) for row in x], "x"), wanted
    given = list(x.columns) if is_frame(x) else []
    if not any(isinstance(name, str) for name in given):
        return numeric(x, "x"), ()
    names = tuple(map(str, given))
    order = places(names, wanted) if wanted else None
    return numeric(x if order is None else x[[given[i] for i in order]], "x"), wanted or names
