"""From the steps of a network with loss=ctc to lists of labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import Array, numeric, optional, view
from ._labels import labels, lookup
from ._library import call
from ._text import encode_options


def decoded(
    fill: Callable[..., None], rows: int, room: int, table: Array | None
) -> list[list[Any]]:
    """Has `fill` write labels and their lengths, and looks the labels up in any table."""
    codes, lengths = np.empty((rows, max(room, 1)), np.int64), np.empty(rows, np.int64)
    if rows:
        fill(view(codes), view(lengths))
    found = (row[:length] for row, length in zip(codes, lengths))
    return [(row if table is None else table[row]).tolist() for row in found]


def decode(
    scores: Any, *, lengths: Any = None, classes: Any = None, **options: object
) -> list[list[Any]]:
    """What scores [rows, steps, outputs] spell in their first `lengths[row]` steps. Output 0 is the
    blank, and the others are `classes`, by default 1, 2, 3... `beam` asks for a beam search."""
    array, steps = numeric(scores, "scores"), optional(lengths, "lengths")
    codes, names = (None, ()) if classes is None else labels(classes, "classes")

    def fill(*outputs: object) -> None:
        call("decode", *map(view, (array, steps, codes)), encode_options(options), *outputs)

    return decoded(fill, len(array), array.shape[1] if array.ndim == 3 else 0, lookup(names))
