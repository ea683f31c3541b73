"""Writes a landmark model as one ONNX graph, from tracked landmarks to log-probabilities."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from slr import extras
from slr.errors import SlrError
from slr.exporting.graph import graph_of
from slr.features.timing import FRAME_RATE
from slr.files.atomic import check_new_file, write_atomically
from slr.files.text import blame
from slr.models.system import BLANK
from slr.recognizer import Recognizer
from slr.scoring import PathLike

OPSET = 18


def export(model: Recognizer | PathLike, output: PathLike, *, overwrite: bool = False) -> None:
    """docs/export.md describes the graph's inputs, its output and its metadata."""
    output = Path(output)
    with blame(output):
        if output.suffix.lower() != ".onnx":
            raise SlrError("its name must end in .onnx")
        check_new_file(output, overwrite=overwrite)
    recognizer = model if isinstance(model, Recognizer) else Recognizer.load(model, device="cpu")
    graph, examples = graph_of(recognizer)
    extras.load("onnxscript")
    # They tell of optional parts and of their own deprecations.
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    frames = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph,
            tuple(examples.values()),
            input_names=list(examples),
            output_names=["log_probs"],
            dynamic_shapes=(tuple({0: frames} if x.dim() else None for x in examples.values()),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    proto = program.model_proto
    _forget_source_paths(proto)
    for value in proto.graph.input:
        for first in value.type.tensor_type.shape.dim[:1]:
            first.dim_param = "frames"
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    metadata = {
        "labels": json.dumps(recognizer.labels, ensure_ascii=False),
        "blank": str(BLANK),
        "level": recognizer.system.level,
        "system": recognizer.system.name,
        "fps": f"{FRAME_RATE:g}",
    }
    extras.load("onnx").helper.set_model_props(proto, metadata)
    with blame(output):
        write_atomically(output, proto.SerializeToString())


def _forget_source_paths(proto: Any) -> None:
    """The exporter notes a stack trace, with this machine's folders, on every node."""
    graph = proto.graph
    del graph.value_info[:]
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        each.ClearField("metadata_props")
