"""Find, classify and subtract glitches in gravitational-wave strain.

Exports are imported lazily, so that ``import gwtk`` does not load any dependency.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gwtk.core.errors import GwtkError
    from gwtk.evaluation.ablation.runner import ablate
    from gwtk.evaluation.dispatch import evaluate
    from gwtk.learning.inference.classification import classify
    from gwtk.learning.inference.embedding import embed
    from gwtk.learning.train.training import train
    from gwtk.pipeline.loader import load
    from gwtk.pipeline.outputs.scalogram_files import transform_files
    from gwtk.pipeline.runner import run
    from gwtk.scalograms.transform import transform
    from gwtk.simulation.injections import simulate

__all__ = [
    "GwtkError",
    "ablate",
    "classify",
    "embed",
    "evaluate",
    "load",
    "run",
    "simulate",
    "train",
    "transform",
    "transform_files",
]

_MODULE_BY_EXPORT = {
    "GwtkError": "gwtk.core.errors",
    "ablate": "gwtk.evaluation.ablation.runner",
    "classify": "gwtk.learning.inference.classification",
    "embed": "gwtk.learning.inference.embedding",
    "evaluate": "gwtk.evaluation.dispatch",
    "load": "gwtk.pipeline.loader",
    "run": "gwtk.pipeline.runner",
    "simulate": "gwtk.simulation.injections",
    "train": "gwtk.learning.train.training",
    "transform": "gwtk.scalograms.transform",
    "transform_files": "gwtk.pipeline.outputs.scalogram_files",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gwtk")
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'gwtk' has no attribute '{name}'")
    return getattr(import_module(_MODULE_BY_EXPORT[name]), name)


def __dir__() -> list[str]:
    return __all__
