"""Python values as the library's text: options, search spaces, names and paths."""

from __future__ import annotations

import keyword
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Union

import numpy as np

from ._library import Error, Status

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
Names = tuple[str, ...]


def encode(text: str, noun: str) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise Error(f"{noun} must be text without NUL, not {text!r}")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Error(f"{noun} {text!r} is not valid Unicode") from None


def encode_path(path: Path) -> bytes:
    try:
        encoded = os.fsencode(path)
    except (TypeError, UnicodeEncodeError):
        raise Error(f"{path!r} is not a path") from None
    if b"\0" in encoded:
        raise Error(f"the path {path!r} holds a NUL")
    return encoded


def _key(key: object) -> str:
    """A Python keyword, such as from, may be spelt from_."""
    if not isinstance(key, str) or not re.fullmatch(r"[\w.]+", key):
        raise Error(f"{key!r} is not the name of an option", Status.OPTION)
    return key[:-1] if key.endswith("_") and keyword.iskeyword(key[:-1]) else key


def word(key: str, value: object, separators: str = "") -> str:
    """One value. It may hold no space, nor a separator of the list that it stands in."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if value is None:
        return "default"
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 2**63 else repr(number)
    if isinstance(value, str) and value and not any(c.isspace() or c in separators for c in value):
        return str.__str__(value)
    raise Error(f"{key}={value!r}: expected a number, a bool or one word", Status.OPTION)


def _is_list(value: object) -> bool:
    is_scalar = isinstance(value, (str, bytes)) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


def _label(key: str, label: object, names: Names) -> str:
    """With names, label i is called names[i]."""
    if isinstance(label, str) and names:
        if label not in names:
            raise Error(f"{key}: there is no class {label!r} among {list(names)}", Status.OPTION)
        return str(names.index(label))
    return word(key, int(label) if isinstance(label, (bool, np.bool_)) else label, ",:|;")


def _value(key: str, value: Any, names: Names, separators: str = "") -> str:
    if key == "metric" and names and value in ("mse", "rmse", "mae", "r2"):
        raise Error(f"{value} measures quantities, but the labels are text", Status.DATA)
    if key == "positive" and value is not None:
        return _label(key, value, names)
    if hasattr(value, "items"):
        pairs = (f"{_label(key, k, names)}:{word(key, v, ',:|;')}" for k, v in value.items())
        return ",".join(pairs) or "default"
    if _is_list(value):
        return word(key, ",".join(word(key, item, "," + separators) for item in value))
    return word(key, value, separators)


def encode_options(options: Mapping[str, object], names: Names = ()) -> bytes:
    """`names` are those of the classes, for the options that hold labels."""
    words = (f"{_key(key)}={_value(key, value, names)}" for key, value in options.items())
    return encode(" ".join(words), "an option")


def encode_metric(metric: str, options: Mapping[str, object], names: Names) -> bytes:
    name = _value("metric", word("metric", metric), names)
    return encode(name, "the metric") + b" " + encode_options(options, names)


def _choices(key: str, values: Any, names: Names) -> str:
    if hasattr(values, "items") or not _is_list(values):
        words = [_value(key, values, names, ";")]
        if isinstance(values, str):
            return words[0]
    else:
        words = [_value(key, value, names, "|;") for value in values]
    if not words:
        raise Error(f"{key} has no values to try", Status.OPTION)
    return "|".join(words) + "|" * (len(words) == 1)  # else commas would separate


def encode_space(spaces: Iterable[Mapping[str, object]], names: Names) -> bytes:
    parts = (
        " ".join(f"{_key(key)}={_choices(key, values, names)}" for key, values in space.items())
        for space in spaces
    )
    return encode(" ; ".join(parts), "the space")


def _parse(text: str) -> Any:
    if text in ("true", "false", "default"):
        return {"true": True, "false": False, "default": None}[text]
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else text


def parse_options(text: str, names: Names = ()) -> dict[str, Any]:
    """Undoes encode_options, except that lists stay text."""
    options = {key: _parse(value) for key, value in (pair.split("=", 1) for pair in text.split())}
    if ":" in str(options.get("class_weight")):
        pairs = re.findall(r"([^,:]+):([^,]+)", options["class_weight"])
        called = {str(label): name for label, name in enumerate(names)}
        options["class_weight"] = {called.get(k, _parse(k)): _parse(v) for k, v in pairs}
    return options


def as_arguments(first: str, options: Mapping[str, object]) -> str:
    """The arguments of a call, as Python source."""
    spelt = (f"{k}_={v!r}" if keyword.iskeyword(k) else f"{k}={v!r}" for k, v in options.items())
    return ", ".join([repr(first), *spelt])
