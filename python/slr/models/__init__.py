"""The systems that can be trained, one file for each."""

from slr.errors import SlrError
from slr.models import (
    conv_lstm,
    handshape,
    hmm,
    mcsign,
    mnm,
    mobilenet3d,
    pooled_conv_lstm,
    rgbd_convnet,
    rsign,
    sconv,
    speller,
    svgg,
)
from slr.models.system import System

# The first system of a level is its default.
SYSTEMS = (
    handshape.SYSTEM,
    speller.SYSTEM,
    sconv.SYSTEM,
    svgg.SYSTEM,
    rgbd_convnet.SYSTEM,
    mobilenet3d.LETTERS,
    pooled_conv_lstm.SYSTEM,
    mcsign.WORDS,
    hmm.SYSTEM,
    rsign.WORDS,
    mobilenet3d.WORDS,
    conv_lstm.SYSTEM,
    mcsign.SENTENCES,
    rsign.SENTENCES,
    mnm.SYSTEM,
)


def find_system(level: str, name: str | None = None) -> System:
    systems = {system.name: system for system in SYSTEMS if system.level == level}
    if not systems:
        levels = ", ".join(sorted({system.level for system in SYSTEMS}))
        raise SlrError(f"unknown level {level!r}; choose from: {levels}")
    if name is None:
        return next(iter(systems.values()))
    if not isinstance(name, str) or name not in systems:
        raise SlrError(f"unknown model {name!r} for {level}; choose from: {', '.join(systems)}")
    return systems[name]
