"""mlcore's Python package, for tables that name their entries as C does: "linear l2=1"."""

from typing import Any

import mlcore


def parsed(text: str) -> tuple[str, dict[str, Any]]:
    name, *pairs = text.split()
    return name, dict(pair.split("=") for pair in pairs)


def model_of(text: str) -> mlcore.Model:
    kind, options = parsed(text)
    return mlcore.Model(kind, **options)


def fit_transform(text: str, x: Any) -> Any:
    step, options = parsed(text)
    return mlcore.Model("linear").add(step, **options).build_for(x).transform(x)


def metric(text: str, *arrays: Any) -> float:
    name, options = parsed(text)
    return float(mlcore.metric(name, *arrays, **options))
