"""YAML in which every value stays text: N is a letter, not false."""

from typing import Any

import yaml

from slr.errors import SlrError

MAX_CHARACTERS = 20_000


def load_yaml(text: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise SlrError(f"longer than the limit of {MAX_CHARACTERS:,} characters")
    try:
        return yaml.load(text, yaml.BaseLoader)  # builds only text, lists and mappings
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SlrError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError, RecursionError:
        raise SlrError("not valid YAML") from None
