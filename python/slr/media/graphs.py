"""Starts MediaPipe's graphs on the bundled models."""

import io
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Literal
from zipfile import ZipFile

import numpy as np

from slr import extras
from slr.errors import SlrError
from slr.media.frames import Image

MODELS = Path(__file__).parents[1] / "bundled/mediapipe"
HOLISTIC_MODELS = (
    "pose_detector",
    "pose_landmarks_detector",
    "hand_roi_refinement",
    "hand_landmarks_detector",
    "face_detector",
    "face_landmarks_detector",
    "face_blendshapes",
)
PHOTO_CONFIDENCE = 0.25
FACE_CONFIDENCE = 0.6  # below this, some fists are taken for faces
# Smoothing goes by time. One pace for every video makes it depend on the frames alone.
FRAME_MILLISECONDS = 33

type GraphName = Literal["hands", "holistic", "faceless", "body", "faces"]


class Graph:
    """With `still` it keeps nothing from one image to the next. Otherwise it tracks."""

    def __init__(self, name: GraphName, *, still: bool) -> None:
        self._mediapipe = extras.load("mediapipe")
        with extras.explained("mediapipe", OSError):  # it opens its native library only now
            self._task = _start(self._mediapipe.tasks, name, still)
        self._clock = None if still else count(0, FRAME_MILLISECONDS)

    def close(self) -> None:
        with suppress(RuntimeError, ValueError):  # a graph that failed raises its error again
            self._task.close()
        self._task._handle = None  # or its finaliser tries again, and can deadlock

    def __call__(self, image: Image) -> Any:
        frame = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, np.ascontiguousarray(image))
        try:
            if self._clock is None:
                return self._task.detect(frame)
            return self._task.detect_for_video(frame, next(self._clock))
        except (RuntimeError, ValueError) as error:
            raise SlrError(f"MediaPipe failed on a frame: {str(error)[-200:]}") from None


def _start(tasks: Any, name: GraphName, still: bool) -> Any:
    vision, options = tasks.vision, dict[str, float]()
    match name:
        case "hands":
            task, model = "HandLandmarker", _bundle("hand_detector", "hand_landmarks_detector")
            options = {"num_hands": 2}
            options |= {"min_hand_detection_confidence": PHOTO_CONFIDENCE} if still else {}
        case "holistic":
            task, model = "HolisticLandmarker", _bundle(*HOLISTIC_MODELS)
        case "faceless":
            task, model = "HolisticLandmarker", _bundle(*HOLISTIC_MODELS, faceless=True)
        case "body":
            task, model = "PoseLandmarker", _bundle("pose_detector", "pose_landmarks_detector")
        case "faces":
            task, model = "FaceDetector", _model("face_detector_full_range")
            options = {"min_detection_confidence": FACE_CONFIDENCE}
    mode = vision.RunningMode.IMAGE if still else vision.RunningMode.VIDEO
    settings = getattr(vision, f"{task}Options")(
        tasks.BaseOptions(model_asset_buffer=model), mode, **options
    )
    return getattr(vision, task).create_from_options(settings)


def _model(name: str) -> bytes:
    return (MODELS / f"{name}.tflite").read_bytes()


@cache
def _bundle(*names: str, faceless: bool = False) -> bytes:
    """A .task file is a zip of models."""
    bundle = io.BytesIO()
    with ZipFile(bundle, "w") as archive:
        for name in names:
            source = "no_face_detector" if faceless and name == "face_detector" else name
            archive.writestr(f"{name}.tflite", _model(source))
    return bundle.getvalue()
