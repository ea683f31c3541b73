"""Take the bundled landmark models from the last MediaPipe wheels that held them.

pip download --no-deps --only-binary :all: --python-version 3.12 mediapipe==0.10.14
python recipes/mediapipe_models.py mediapipe-0.10.14-*.whl python/slr/bundled/mediapipe
"""

from pathlib import Path
from zipfile import ZipFile

import flatbuffers
import numpy as np
import typer
from mediapipe.tasks.metadata import metadata_schema_py_generated as metadata
from mediapipe.tasks.metadata import schema_py_generated as tflite

# The name that MediaPipe Tasks looks for, and the place in the wheel.
MODELS = {
    "hand_detector": "palm_detection/palm_detection_full",
    "hand_landmarks_detector": "hand_landmark/hand_landmark_full",
    "hand_roi_refinement": "holistic_landmark/hand_recrop",
    "pose_detector": "pose_detection/pose_detection",
    "pose_landmarks_detector": "pose_landmark/pose_landmark_full",
    "face_detector": "face_detection/face_detection_short_range",
    "no_face_detector": "face_detection/face_detection_short_range",
    "face_detector_full_range": "face_detection/face_detection_full_range_sparse",
    "face_landmarks_detector": "face_landmark/face_landmark",
}
METADATA_NAME = b"TFLITE_METADATA"


def packed(table: object, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())


def with_input_range(data: bytes) -> bytes:
    """Tasks needs to be told that a model reads RGB from 0 to 1, which two of them do not say."""
    model = tflite.ModelT.InitFromPackedBuf(data)
    if any(entry.name == METADATA_NAME for entry in model.metadata or ()):
        return data
    scaling = metadata.ProcessUnitT()
    scaling.optionsType = metadata.ProcessUnitOptions.NormalizationOptions
    scaling.options = metadata.NormalizationOptionsT()
    scaling.options.mean, scaling.options.std = [0.0], [255.0]
    image = metadata.TensorMetadataT()
    image.processUnits = [scaling]
    graph = metadata.SubGraphMetadataT()
    graph.inputTensorMetadata = [image]
    described = metadata.ModelMetadataT()
    described.subgraphMetadata = [graph]

    buffer, entry = tflite.BufferT(), tflite.MetadataT()
    buffer.data = np.frombuffer(packed(described, b"M001"), np.uint8)
    entry.name, entry.buffer = METADATA_NAME, len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or ()), entry]
    return packed(model, b"TFL3")


def with_iris_points(data: bytes) -> bytes:
    """Tasks reads 478 points from the face mesh, and scrambles its 468 unless they are padded."""
    model = tflite.ModelT.InitFromPackedBuf(data)
    graph = model.subgraphs[0]
    amounts, padded, buffer = tflite.TensorT(), tflite.TensorT(), tflite.BufferT()
    buffer.data = np.array([0] * 7 + [3 * 10], np.int32).view(np.uint8)
    amounts.shape, amounts.type, amounts.buffer = (
        [4, 2],
        tflite.TensorType.INT32,
        len(model.buffers),
    )
    padded.name, padded.shape = b"points", [1, 1, 1, 3 * 478]
    code, pad = tflite.OperatorCodeT(), tflite.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = tflite.BuiltinOperator.PAD
    pad.opcodeIndex = len(model.operatorCodes)
    pad.inputs, pad.outputs = [graph.outputs[0], len(graph.tensors)], [len(graph.tensors) + 1]
    model.buffers.append(buffer)
    model.operatorCodes.append(code)
    graph.tensors += [amounts, padded]
    graph.operators.append(pad)
    graph.outputs = [*pad.outputs, *graph.outputs[1:]]
    return packed(model, b"TFL3")


def with_upright_crops(data: bytes) -> bytes:
    """Tasks aims each new hand at 90 radians, not degrees, and so crops it askew.

    It takes a hand's direction from the wrist to the middle knuckle, so turn the one about the
    other, in the layers that predict them.
    """
    model = tflite.ModelT.InitFromPackedBuf(data)
    graph = model.subgraphs[0]
    source = {operator.outputs[0]: operator for operator in graph.operators}
    turn = np.exp(1j * (np.pi / 2 - 90))
    for reshaped in source[graph.outputs[0]].inputs:
        for widened in source[source[reshaped].inputs[0]].inputs[1:]:  # weights, then biases
            stored = graph.tensors[source[widened].inputs[0]]
            buffer = model.buffers[stored.buffer]
            buffer.data = buffer.data.copy()
            # Each anchor has nine (x, y) pairs: a box's centre and size, then seven points.
            pairs = buffer.data.view(np.float16).reshape(stored.shape[0] // 18, 9, 2, -1)
            wrist, knuckle = (pairs[:, at, 0] + 1j * pairs[:, at, 1] for at in (2, 4))
            turned = wrist + (knuckle - wrist) * turn
            pairs[:, 4, 0], pairs[:, 4, 1] = turned.real, turned.imag
    return packed(model, b"TFL3")


def with_constant_outputs(data: bytes, constants: dict[int, tuple[list[int], float]]) -> bytes:
    """Give these outputs a shape and one value, and drop the layers that only they needed."""
    model = tflite.ModelT.InitFromPackedBuf(data)
    graph = model.subgraphs[0]
    needed = {tensor for at, tensor in enumerate(graph.outputs) if at not in constants}
    for operator in graph.operators[::-1]:
        if needed.isdisjoint(operator.outputs):
            graph.operators.remove(operator)
        else:
            needed.update(operator.inputs)
    for at, tensor in enumerate(graph.tensors):
        if at not in needed and tensor.buffer:
            model.buffers[tensor.buffer].data, tensor.buffer = None, 0
    for at, (shape, value) in constants.items():
        tensor, buffer = graph.tensors[graph.outputs[at]], tflite.BufferT()
        buffer.data = np.full(shape, value, np.float32).view(np.uint8).ravel()
        tensor.shape, tensor.shapeSignature, tensor.buffer = shape, None, len(model.buffers)
        model.buffers.append(buffer)
    return packed(model, b"TFL3")


def without_segmentation(data: bytes) -> bytes:
    """The mask, which nothing reads, takes a third of the pose model's time."""
    return with_constant_outputs(data, {2: ([1, 2, 2, 1], 0)})


def finding_no_face(data: bytes) -> bytes:
    """Holistic always looks for a face. Given this detector, it skips that work."""
    return with_constant_outputs(data, {0: ([1, 896, 16], 0), 1: ([1, 896, 1], -99)})


def no_blendshapes() -> bytes:
    """Holistic runs a model of expressions even when none are wanted. This one does nothing."""
    points, scores = tflite.TensorT(), tflite.TensorT()
    points.name, points.shape = b"points", [1, 146, 2]
    scores.name, scores.shape, scores.buffer = b"scores", [52], 1
    graph = tflite.SubGraphT()
    graph.tensors, graph.inputs, graph.outputs, graph.operators = [points, scores], [0], [1], []
    model = tflite.ModelT()
    model.version, model.subgraphs, model.operatorCodes = 3, [graph], []
    model.buffers = [tflite.BufferT(), tflite.BufferT()]
    model.buffers[1].data = np.zeros(52, np.float32).view(np.uint8)
    return packed(model, b"TFL3")


def main(wheel: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "face_blendshapes.tflite").write_bytes(no_blendshapes())
    repairs = {
        "face_landmarks_detector": with_iris_points,
        "hand_detector": with_upright_crops,
        "pose_landmarks_detector": without_segmentation,
        "no_face_detector": finding_no_face,
    }
    with ZipFile(wheel) as archive:
        for name, place in MODELS.items():
            data = archive.read(f"mediapipe/modules/{place}.tflite")
            data = repairs.get(name, bytes)(data)
            (folder / f"{name}.tflite").write_bytes(with_input_range(data))
        (licence,) = (name for name in archive.namelist() if name.endswith("dist-info/LICENSE"))
        (folder / "LICENSE").write_bytes(archive.read(licence))


if __name__ == "__main__":
    typer.run(main)
