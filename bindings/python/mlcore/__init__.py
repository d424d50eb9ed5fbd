"""Regression, classifiers and neural networks, from the C library mlcore."""

from ._callbacks import Progress
from ._dataset import Dataset, Stream
from ._library import Error, Info, Status, info, options
from ._model import Model, from_bytes, load
from ._predictor import Predictor

__all__ = [
    "Dataset",
    "Error",
    "Info",
    "Model",
    "Predictor",
    "Progress",
    "Status",
    "Stream",
    "from_bytes",
    "info",
    "load",
    "options",
]


def __getattr__(name: str) -> str:
    """The version is the C library's, which is not loaded before it is needed."""
    if name == "__version__":
        return info().version
    raise AttributeError(f"module 'mlcore' has no attribute {name!r}")
