"""Rows with all that is known about them. They are plain Python data, from which each call makes a
C dataset of its own, with the columns and classes named as its model knows them."""

from __future__ import annotations

import copy
import ctypes
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, Sparse, check_order, features, numeric, optional, places, view
from ._callbacks import Relay
from ._labels import Labels, decode, is_ragged, labels, sequences
from ._library import Error, Handle, Status, call, function, make
from ._text import Names, encode, encode_options, parse_options

NOT_A_STREAM = "this call needs rows in memory, not a stream"


class Naming(NamedTuple):
    columns: Names = ()
    classes: Names = ()


def _name(handle: Handle, naming: Naming) -> None:
    for noun, names in ("column", naming.columns), ("class", naming.classes):
        if names:
            texts = (ctypes.c_char_p * len(names))(*(encode(n, f"a {noun} name") for n in names))
            call(f"dataset_set_{noun}_names", handle, texts, len(names))


def _declare(handle: Handle, classes: Labels | None, naming: Naming) -> None:
    if classes is not None:
        _attach(handle, "classes", classes.coded_by(naming.classes, "classes"))


def _attach(handle: Handle, noun: str, array: Array | None) -> None:
    if array is not None:
        handle.borrowed.append(array)
        call("dataset_set_" + noun, handle, view(array))


def _row_numbers(handle: Handle) -> Array:
    rows = np.empty(function("dataset_rows")(handle), np.int64)
    call("dataset_get_rows", handle, view(rows))
    return rows


def _declared(classes: Any) -> Labels | None:
    if classes is None:
        return None
    return labels(list(classes) if isinstance(classes, (set, frozenset)) else classes, "classes")


class Dataset:
    """Rows x [rows, ...] with their targets, weights and groups. It borrows the arrays.

    Splits keep the rows of a group together. `classes` declares labels that y may lack. Of a
    sequence only the first `lengths[row]` steps count. For loss=ctc, y is a list of sequences, or
    an array of whose rows only the first `target_lengths[row]` labels count.
    """

    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        lengths: Any = None,
        target_lengths: Any = None,
        classes: Any = None,
    ) -> None:
        check_order(x, "x", y=y, sample_weight=sample_weight, groups=groups, lengths=lengths)
        self._x, self._columns = features(x)
        self._weights = optional(sample_weight, "sample_weight")
        self._groups = None if groups is None else labels(groups, "groups").values
        self._lengths = optional(lengths, "lengths")
        self._target_lengths = optional(target_lengths, "target_lengths")
        self._y: Labels | None
        if target_lengths is None and is_ragged(y):
            self._y, self._target_lengths = sequences(y, "y")
        else:
            counted = self._lengths if target_lengths is None else self._target_lengths
            self._y = None if y is None else labels(y, "y", counted)
        self._classes = _declared(classes)
        self._rows: Array | None = None
        self._window_options: bytes | None = None

    @classmethod
    def windows(cls, series: Any, *, segments: Any = None, **options: object) -> Dataset:
        """Views a series [steps, features] as windows of `length` steps, each with a later step as
        its target. None crosses a change in `segments` [steps]."""
        self = cls(numeric(series, "series"))
        self._window_options = encode_options(options)
        marks = None if segments is None else labels(segments, "segments").values
        handle = self._open_arrays(self._x, None, marks)
        self._rows = None if marks is None else _row_numbers(handle)
        return self

    def __len__(self) -> int:
        if self._rows is not None:
            return len(self._rows)
        if self._window_options is None:
            return self._x.shape[0]
        return int(function("dataset_rows")(self._open()))

    def __repr__(self) -> str:
        return f"<mlcore.Dataset of {len(self)} rows>"

    @property
    def rows(self) -> Array:
        """Where each row stands in the arrays; for windows, the step at which each begins."""
        return np.arange(len(self)) if self._rows is None else self._rows.copy()

    @property
    def targets(self) -> Array:
        """A copy of the rows' targets. With lengths of their own, as an array of arrays."""
        if self._y is not None and self._target_lengths is not None:
            lists = np.empty(len(self), object)
            for i, row in enumerate(self.rows):
                codes = self._y.values[row, : int(self._target_lengths[row])]
                lists[i] = decode(codes.copy(), self._y.names)
            return lists
        if self._y is not None:
            return decode(self._y.values[self.rows], self._y.names)
        if self._window_options is None:
            raise Error("the dataset has no targets", Status.STATE)
        given = parse_options(self._window_options.decode())
        is_whole = given.get("target") in ("all", None)
        width = (given.get("span") or 1) * (math.prod(self._x.shape[1:]) if is_whole else 1)
        output = np.empty((len(self), width) if width > 1 else len(self))
        call("dataset_get_targets", self._open(), view(output))
        return output

    def subset(self, rows: Any) -> Dataset:
        """Some of the rows, by their numbers, a mask or a slice. Nothing is copied."""
        try:
            return self._with(self.rows[rows].reshape(-1))
        except IndexError as cause:
            raise Error(f"rows: {cause}", Status.DATA) from None

    def split(self, **options: object) -> tuple[Dataset, ...]:
        """The training rows, then those of `validation` and of `test`, if these shares are given.
        With neither, 0.2 of the rows are for a test."""
        validates = options.get("validation") is not None
        wanted = (True, validates, options.get("test") is not None or not validates)
        parts = [Handle("dataset") if is_wanted else None for is_wanted in wanted]
        outputs = (None if part is None else byref(part) for part in parts)
        call("dataset_split", *outputs, self._open(), encode_options(options))
        return tuple(self._with(_row_numbers(part)) for part in parts if part is not None)

    def fold(self, index: int, **options: object) -> tuple[Dataset, Dataset]:
        """The training rows and the held-out rows of one of `folds` folds, counted from 0."""
        train, held = Handle("dataset"), Handle("dataset")
        index = min(max(operator.index(index), -1), 2**62)
        call(
            "dataset_fold", byref(train), byref(held), self._open(), index, encode_options(options)
        )
        return self._with(_row_numbers(train)), self._with(_row_numbers(held))

    def _shape(self) -> tuple[int, ...]:
        """Of x for these rows."""
        if self._window_options is None:
            return (len(self), *self._x.shape[1:])
        return len(self), int(function("dataset_columns")(self._open()))

    def _with(self, rows: Array) -> Dataset:
        other = copy.copy(self)
        other._rows = rows
        return other

    def _naming(self) -> Naming:
        if self._classes is not None and (self._y is None or self._classes.is_text):
            return Naming(self._columns, self._classes.names)
        return Naming(self._columns, () if self._y is None else self._y.names)

    def _open_arrays(
        self, x: Array | Sparse, y: Array | None, segments: Array | None = None
    ) -> Handle:
        if isinstance(x, Sparse):
            handle = make("dataset", "dataset_new_sparse", *map(view, x[:3]), x.shape[1], view(y))
        elif self._window_options is None:
            handle = make("dataset", "dataset_new", view(x), view(y))
        else:
            options = self._window_options
            handle = make("dataset", "dataset_new_windows", view(x), view(segments), options)
        handle.borrowed += [x, y, segments]
        return handle

    def _open(
        self, naming: Naming | None = None, relay: Relay | None = None, *, allows_new: bool = False
    ) -> Handle:
        """`allows_new` admits labels that the naming lacks."""
        naming = naming or self._naming()
        order = places(self._columns, naming.columns) if self._columns and naming.columns else None
        x = self._x if order is None else np.asarray(self._x)[:, order]
        y = None if self._y is None else self._y.values
        if self._y is not None and (self._target_lengths is None or self._target_lengths.any()):
            y = self._y.coded_by(naming.classes, "y", allows_new=allows_new)
        handle = self._open_arrays(x, y)
        _attach(handle, "weights", self._weights)
        _attach(handle, "groups", self._groups)
        _attach(handle, "lengths", self._lengths)
        _attach(handle, "target_lengths", self._target_lengths)
        if not allows_new:
            names_classes = y is not None or self._classes is not None
            columns = naming.columns if self._columns else ()
            _name(handle, Naming(columns, naming.classes if names_classes else ()))
            _declare(handle, self._classes, naming)
        if self._rows is None:
            return handle
        subset = make("dataset", "dataset_new_subset", handle, view(self._rows))
        subset.borrowed.append(handle)
        return subset


class Stream:
    """Rows that come chunk by chunk, for fitting, validation and the loss.

    `source` is called, or if it is no function iterated, once for each pass, and must bring the
    same chunks each time. A chunk is a Dataset, x, or a tuple (x, y) or (x, y, sample_weight).
    `classes` declares the labels, which is needed if they are text and the first chunk lacks some.
    """

    def __init__(
        self, source: Callable[[], Iterable[Any]] | Iterable[Any], *, classes: Any = None
    ) -> None:
        if isinstance(source, Iterator):
            raise Error("a stream is read many times: give it a function that makes the iterator")
        self._source = source
        self._classes = _declared(classes)

    def _chunks(self, columns: Names) -> Iterator[Dataset]:
        for chunk in self._source() if callable(self._source) else self._source:
            rows = as_dataset(*(chunk if type(chunk) is tuple else [chunk]), columns=columns)
            if len(rows):
                yield rows

    def _naming(self) -> Naming:
        first = [chunk._naming() for chunk in itertools.islice(self._chunks(()), 1)]
        naming = first[0] if first else Naming()
        return naming if self._classes is None else naming._replace(classes=self._classes.names)

    def _open(
        self, naming: Naming, relay: Relay | None = None, *, allows_new: bool = False
    ) -> Handle:
        if relay is None:
            raise Error(NOT_A_STREAM)
        chunks: Iterator[Dataset] = iter(())
        borrowed: list[object] = []

        def bring(output: Any, index: int, *_: object) -> int:
            nonlocal chunks, borrowed
            if index == 0:
                chunks = self._chunks(naming.columns)
            borrowed = []
            chunk = next(chunks, None)
            if chunk is not None:
                made = chunk._open(naming, allows_new=allows_new)
                borrowed = made.borrowed
                made.value, output[0] = None, made.value  # the library frees it
            return 0

        handle = make("dataset", "dataset_new_stream", relay.pointer("chunk_source", bring), None)
        handle.borrowed.append(bring)
        _declare(handle, self._classes, naming)
        return handle


def as_dataset(*arguments: Any, **more: Any) -> Dataset:
    rows = as_rows(*arguments, **more)
    if isinstance(rows, Stream):
        raise Error(NOT_A_STREAM)
    return rows


def as_rows(
    x: Any, y: Any = None, sample_weight: Any = None, *, columns: Names = (), **more: Any
) -> Dataset | Stream:
    """What a call's arguments stand for. Of a frame, only `columns` are read, if there are any."""
    if isinstance(x, (Dataset, Stream)):
        for name, value in {"y": y, "sample_weight": sample_weight, **more}.items():
            if value is not None:
                raise Error(f"{name} belongs in the {type(x).__name__}, not beside it")
        return x
    if not columns or hasattr(x, "tocsr"):
        return Dataset(x, y, sample_weight=sample_weight, **more)
    check_order(x, "x", y=y, sample_weight=sample_weight)
    array, names = features(x, columns)
    rows = Dataset(array, y, sample_weight=sample_weight, **more)
    rows._columns = names
    return rows
