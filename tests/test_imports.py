"""Imports run one way, as docs/architecture.md says. Those for annotations alone do not count."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = "cli live training recognizer streaming models features media files"


def imported_by(node):
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_by(child)


def imports_of_slr(folder):
    """From each top-level module or package in the folder to those of slr that it imports."""
    found = defaultdict(set)
    for path in folder.rglob("*.py"):
        own = path.relative_to(folder).parts[0].removesuffix(".py")
        names = imported_by(ast.parse(path.read_text("utf-8")))
        found[own] |= {name.split(".")[1] for name in names if name.startswith("slr.")} - {own}
    return found


def test_the_ops_import_nothing_of_the_recognizers():
    assert not any(imports_of_slr(ROOT / "slr_ext").values())


def test_no_layer_imports_one_above_it():
    imports, layers = imports_of_slr(ROOT / "python/slr"), LAYERS.split()
    for at, layer in enumerate(layers):
        imports[layer] |= set(layers[at + 1 :])
    order = [*TopologicalSorter(imports).static_order()]  # which raises on a cycle
    assert [name for name in reversed(order) if name in layers] == layers
