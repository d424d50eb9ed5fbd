"""Class labels that are text or bools. In C the label i stands for names[i]."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, is_frame, numeric, plain
from ._library import Error, Status
from ._text import Names

# These names tell a model that was fitted to bools, also in its file.
BOOLS = ("(false)", "(true)")


class Labels(NamedTuple):
    """Targets or classes. With names, the values are places among them."""

    values: Array
    names: Names = ()

    @property
    def is_text(self) -> bool:
        return bool(self.names) and self.names != BOOLS

    def coded_by(self, names: Names, name: str, *, allows_new: bool = False) -> Array:
        """The values as places among other names. New ones, if allowed, come after them."""
        if self.is_text != Labels(self.values, names).is_text:
            given, known = ("text", "numbers") if self.is_text else ("numbers", "text")
            raise Error(f"{name} holds {given}, but the classes are {known}", Status.DATA)
        if not self.is_text or self.names == names:
            return self.values
        place = {label: i for i, label in enumerate(names)}
        table = np.array([place.setdefault(label, len(place)) for label in self.names] + [-1])
        coded: Array = table[self.values]
        if not allows_new and coded.max() >= len(names):
            new = list(place)[coded.max()]
            raise Error(
                f"{name} holds {new!r}, which is not among {list(names)}; a Stream, a fit or the "
                "first partial fit can declare all `classes`",
                Status.DATA,
            )
        return coded


def _from_padded_text(array: Array, name: str, lengths: Array | None) -> Labels:
    """What lies past the lengths becomes -1, which has no name, unless it is a real label: a
    convolution's padding can give y more steps than x."""
    if lengths is None or array.ndim != 2 or lengths.shape != array.shape[:1]:
        return _from_text(array, name)
    counts = np.arange(array.shape[1]) < lengths[:, None]
    real = {item for item in array[counts].tolist() if isinstance(item, str)}
    counts[~counts] = [isinstance(item, str) and item in real for item in array[~counts].tolist()]
    found = _from_text(np.where(counts, array, array[counts[:, 0].argmax(), 0]), name)
    return found._replace(values=np.where(counts, found.values, -1))


def _from_text(array: Array, name: str) -> Labels:
    items = array.ravel().tolist()
    if not all(issubclass(kind, str) for kind in set(map(type, items))):
        i, item = next((i, item) for i, item in enumerate(items) if not isinstance(item, str))
        row = i // (array.size // len(array))
        raise Error(f"{name} holds {item!r} at row {row}, among labels that are text", Status.DATA)
    place = {label: i for i, label in enumerate(sorted(set(items)))}
    codes = np.fromiter(map(place.__getitem__, items), np.int32, len(items))
    return Labels(codes.reshape(array.shape), tuple(map(str.__str__, place)))


def labels(values: Any, name: str, lengths: Array | None = None) -> Labels:
    if is_frame(values):
        if len(values.columns) != 1:
            return Labels(numeric(values, name))
        values = values[values.columns[0]]
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    if categories is not None and categories.dtype.name.startswith("interval"):
        values = getattr(values, "cat", values).rename_categories(list(map(str, categories)))
    array = plain(values, name)
    if array.dtype.kind in "fiu" or not array.size:
        return Labels(numeric(array if array.size else np.empty(array.shape), name))
    kinds = set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}
    if array.ndim and any(issubclass(kind, str) for kind in kinds):
        return _from_padded_text(array, name, lengths)
    coded = numeric(array, name)
    return Labels(coded, BOOLS if kinds <= {bool, np.bool_} and coded.size == len(coded) else ())


def is_ragged(values: Any) -> bool:
    """Whether it is a list of sequences that make no array: they differ in length, or are empty."""
    holds_objects = getattr(values, "dtype", None) == object and values.ndim == 1
    if not (holds_objects or isinstance(values, (list, tuple))):
        return False
    if not all(isinstance(row, (list, tuple)) or getattr(row, "ndim", 0) == 1 for row in values):
        return False
    lengths = set(map(len, values))
    return len(lengths) > (0 if holds_objects else 1) or lengths == {0}


def sequences(rows: Any, name: str) -> tuple[Labels, Array]:
    """Sequences of labels as one padded array, and their lengths."""
    try:
        lengths = np.array([len(row) for row in rows], np.int64)
    except TypeError:
        raise Error(f"{name} must hold a sequence of labels for each row") from None
    flat = labels([label for row in rows for label in row], name)
    if flat.values.ndim != 1:
        raise Error(f"the rows of {name} differ in length, so they must be flat lists of labels")
    padded = np.zeros((len(lengths), lengths.max(initial=1)), flat.values.dtype)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = flat.values
    return Labels(padded, flat.names), lengths


def lookup(names: Names) -> Array | None:
    """What each label stands for, or None for itself."""
    return np.array([False, True] if names == BOOLS else names) if names else None


def decode(codes: Array, names: Names) -> Array:
    table = lookup(names)
    return codes if table is None else table[codes]
