"""Regression, classifiers and neural networks, from the C library mlcore."""

from ._callbacks import Progress
from ._dataset import Dataset, Stream
from ._inspect import Summary
from ._decoding import decode
from ._library import Error, Info, Status, info, options
from ._metrics import confusion_matrix, metric
from ._model import Model, from_bytes, load
from ._optimizer import Minimum, Optimizer, gradient_check, minimize
from ._predictor import Predictor
from ._selection import BiasVariance, Study, bias_variance, cross_validate, learning_curve, search
from ._selection import validation_curve

__all__ = [
    "BiasVariance",
    "Dataset",
    "Error",
    "Info",
    "Minimum",
    "Model",
    "Optimizer",
    "Predictor",
    "Progress",
    "Status",
    "Stream",
    "Study",
    "Summary",
    "bias_variance",
    "confusion_matrix",
    "cross_validate",
    "decode",
    "from_bytes",
    "gradient_check",
    "info",
    "learning_curve",
    "load",
    "metric",
    "minimize",
    "options",
    "search",
    "validation_curve",
]


def __getattr__(name: str) -> str:
    """The version is the C library's, which is not loaded before it is needed."""
    if name == "__version__":
        return info().version
    raise AttributeError(f"module 'mlcore' has no attribute {name!r}")
