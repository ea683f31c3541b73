"""Sign language recognition: train a recognizer, evaluate it and run it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slr.errors import NoSignerError, SlrError

if TYPE_CHECKING:
    from slr.exporting import export
    from slr.extracting import extract
    from slr.head_pose import HeadPose
    from slr.outputs import save_results
    from slr.recognition import Recognition, Segment
    from slr.recognizer import Recognizer
    from slr.scoring import score
    from slr.training import train
    from slr.training.crossvalidation import crossval

__all__ = [
    "HeadPose",
    "NoSignerError",
    "Recognition",
    "Recognizer",
    "Segment",
    "SlrError",
    "crossval",
    "export",
    "extract",
    "save_results",
    "score",
    "train",
]

# Imported on first use, so that `import slr` and `slr --help` do not wait for torch.
_MODULES = {
    "HeadPose": "slr.head_pose",
    "Recognition": "slr.recognition",
    "Recognizer": "slr.recognizer",
    "Segment": "slr.recognition",
    "crossval": "slr.training.crossvalidation",
    "export": "slr.exporting",
    "extract": "slr.extracting",
    "save_results": "slr.outputs",
    "score": "slr.scoring",
    "train": "slr.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'slr' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
