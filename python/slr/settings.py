"""Sizes and training settings, from YAML or options. A list of values makes a grid."""

import inspect
import itertools
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from slr.errors import SlrError
from slr.files.text import blame, read_text
from slr.files.yaml_text import load_yaml

if TYPE_CHECKING:
    from slr.models.system import System

MAX_CANDIDATES = 256
SCHEDULED = ("epochs", "batch_size", "learning_rate", "weight_decay")

Settings = dict[str, Any]


def read_settings(path: Path) -> Settings:
    """A YAML file's `name: value` lines. Values stay text until their types are known."""
    with blame(path):
        text = read_text(path).lower()
        values = load_yaml(text) or {}
        if not isinstance(values, dict):
            raise SlrError("must be lines of the form `name: value`")
        # Loading keeps only the last of two equal names.
        tree = yaml.compose(text, yaml.BaseLoader)
        return _named((key.value, values[key.value]) for key, _ in (tree.value if tree else ()))


def parse_options(options: Iterable[str]) -> Settings:
    """Options of the form name=value, or name=one,another for a list."""
    pairs = []
    for option in options:
        with blame(option):
            name, _, text = option.partition("=")
            if not (values := load_yaml(f"[{text.lower()}]")):
                raise SlrError("write it as name=value")
            pairs.append((name, values[0] if len(values) == 1 else values))
    return _named(pairs)


def _named(pairs: Iterable[tuple[str, Any]]) -> Settings:
    settings: Settings = {}
    for typed, value in pairs:
        name = "_".join(typed.lower().replace("-", " ").split())
        if name in settings:
            raise SlrError(f"{name} is set twice")
        settings[name] = value
    return settings


def keywords(maker: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The settings of a network or of features: their keyword-only parameters."""
    parameters = inspect.signature(maker).parameters.items()
    return {name: each for name, each in parameters if each.kind is each.KEYWORD_ONLY}


def taken_by(maker: Callable[..., Any], settings: Mapping[str, Any]) -> Settings:
    return {name: settings[name] for name in keywords(maker) if name in settings}


def declared(system: System) -> dict[str, inspect.Parameter]:
    schedule = inspect.signature(type(system.schedule)).parameters
    own = {
        name: schedule[name].replace(default=getattr(system.schedule, name)) for name in SCHEDULED
    }
    return keywords(system.features) | keywords(system.network) | own


def defaults_as_yaml(system: System) -> str:
    defaults = {name: each.default for name, each in declared(system).items()}
    del defaults["epochs"]  # left unset, it grows for a small data set
    return yaml.safe_dump(
        {"model": system.name} | defaults, default_flow_style=None, sort_keys=False
    )


def candidates(system: System, given: Mapping[str, Any]) -> list[Settings]:
    """Every combination of the given values, checked and typed."""
    known, axes = declared(system), {}
    for name, value in given.items():
        if name == "cell" and name not in known:
            raise SlrError(f"{system.name} has no LSTM, so it takes no cell")
        if name not in known:
            raise SlrError(f"{system.name} has no setting {name!r}; it has: {', '.join(known)}")
        axes[name] = _values(value, is_list=isinstance(known[name].default, tuple))
    if not 1 <= (count := math.prod(map(len, axes.values()))) <= MAX_CANDIDATES:
        raise SlrError(f"the grid has {count} combinations; it must have 1 to {MAX_CANDIDATES}")
    typed = [[_typed(known[name], value) for value in values] for name, values in axes.items()]
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*typed)]


def _values(value: Any, *, is_list: bool) -> list[Any]:
    """A setting that is itself a list needs a list of lists to make a grid."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not is_list:
        return values
    if any(isinstance(each, list | tuple) for each in values):
        return [each if isinstance(each, list | tuple) else [each] for each in values]
    return [values]


def _typed(parameter: inspect.Parameter, value: Any) -> Any:
    import pydantic  # Slow to import, and seldom needed.

    try:
        return pydantic.TypeAdapter(parameter.annotation).validate_python(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = "it needs more values" if first["type"] == "missing" else first["msg"]
        shown = reprlib.repr(value)
        raise SlrError(f"{parameter.name} is {shown}: {cause[0].lower()}{cause[1:]}") from None
