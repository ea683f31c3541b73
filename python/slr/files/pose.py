"""Reads and writes .pose files, in the layout that pose-format gives MediaPipe Holistic."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr import extras
from slr.clip import BODY_POINTS, FPS_RANGE, Landmarks
from slr.errors import SlrError

HANDS = ("LEFT_HAND_LANDMARKS", "RIGHT_HAND_LANDMARKS")
OPENPOSE_HANDS = ("hand_left_keypoints_2d", "hand_right_keypoints_2d")
BODY, FACE = "POSE_LANDMARKS", "FACE_LANDMARKS"
OPENPOSE_BODY = "pose_keypoints_2d"
MIN_CONFIDENCE = 0.1
MAX_BYTES = 2 * 2**30
COLOUR = (255, 255, 255)


def read_pose(path: Path, default_fps: float) -> Landmarks:
    pose = _parse(path)
    data, confidence = np.ma.getdata(pose.body.data), np.asarray(pose.body.confidence)
    if data.ndim != 4 or 0 in data.shape or data.shape[3] < 2:
        raise SlrError("holds no frames of a person")
    columns, first = {}, 0
    for component in pose.header.components:
        columns[component.name] = {name: first + at for at, name in enumerate(component.points)}
        first += len(component.points)

    def points(wanted: list[int]) -> NDArray[np.float32]:
        found = np.full((len(data), len(wanted), 3), np.nan, np.float32)
        found[..., : data.shape[3]] = data[:, 0, wanted, :3]
        found[~(confidence[:, 0, wanted] >= MIN_CONFIDENCE)] = np.nan
        return found

    names = HANDS if set(HANDS) & set(columns) else OPENPOSE_HANDS
    present = [
        points(list(columns[name].values())) for name in names if len(columns.get(name, ())) == 21
    ]
    if not present:
        raise SlrError(f"has no hands of 21 points; its components are {', '.join(columns)}")
    hands = np.stack([*present, np.full_like(present[0], np.nan)][:2], axis=1)
    # pose-format leaves z as a fraction of the width, but some writers scale it as they do x.
    if not (np.abs(hands[..., 2] - hands[..., :1, 2]) > 1).any():
        hands[..., 2] *= max(pose.header.dimensions.width, 1)

    own = columns.get(BODY) or columns.get(OPENPOSE_BODY) or {}
    wanted = [own.get(point.mediapipe_name, own.get(point.openpose_name)) for point in BODY_POINTS]
    body = points([column or 0 for column in wanted])[..., :2]
    body[:, [column is None for column in wanted]] = np.nan
    fps = float(pose.body.fps)
    fps = fps if FPS_RANGE[0] <= fps <= FPS_RANGE[1] else default_fps
    return Landmarks(hands, body, fps, pose.header.dimensions.height)


def _parse(path: Path) -> Any:
    library = extras.load("pose_format")
    if path.stat().st_size > MAX_BYTES:
        raise SlrError(f"larger than the limit of {MAX_BYTES >> 30} GiB for a .pose file")
    data = path.read_bytes()
    try:
        pose = library.Pose.read(data)
        if round(pose.header.version, 1) == 0.1:
            # The library counts this version's frames by the file's size, so misreads a cut one.
            reader = extras.load("pose_format.utils.reader").BufferReader(data)
            library.PoseHeader.read(reader)
            _, declared = struct.unpack_from("<HH", data, reader.read_offset)
            if declared != len(pose.body.data) % 2**16:
                raise EOFError
    except (
        struct.error,
        ValueError,
        TypeError,
        IndexError,
        NotImplementedError,
        EOFError,
        ZeroDivisionError,
    ):
        raise SlrError("not a complete .pose file") from None
    return pose


def face_points() -> list[int]:
    """The points of MediaPipe's face mesh that outline the lips and the head."""
    return sorted({point for limb in _face_limbs() for point in limb})


def _face_limbs() -> list[tuple[int, int]]:
    mesh = extras.load("mediapipe.tasks.python.vision").FaceLandmarksConnections
    return _limbs(mesh.FACE_LANDMARKS_LIPS + mesh.FACE_LANDMARKS_FACE_OVAL)


def _limbs(connections: list[Any]) -> list[tuple[int, int]]:
    return sorted((limb.start, limb.end) for limb in connections)


def encode_pose(parts: dict[str, NDArray[np.float32]], fps: float, size: tuple[int, int]) -> bytes:
    """Each part is (T, points, 4): x and y as fractions of the image, z, and a confidence."""
    library, headers = extras.load("pose_format"), extras.load("pose_format.pose_header")
    vision = extras.load("mediapipe.tasks.python.vision")
    face = face_points()
    hand = (
        [
            point.name
            for point in extras.load("mediapipe.tasks.python.vision.hand_landmarker").HandLandmark
        ],
        _limbs(vision.HandLandmarksConnections.HAND_CONNECTIONS),
    )
    layouts = {
        BODY: (
            [point.name for point in vision.PoseLandmark],
            _limbs(vision.PoseLandmarksConnections.POSE_LANDMARKS),
        ),
        FACE: (list(map(str, face)), [(face.index(a), face.index(b)) for a, b in _face_limbs()]),
        **dict.fromkeys(HANDS, hand),
    }
    components = [
        headers.PoseHeaderComponent(
            name, layouts[name][0], sorted(layouts[name][1]), [COLOUR], "XYZC"
        )
        for name in parts
    ]
    header = headers.PoseHeader(headers.VERSION, headers.PoseHeaderDimensions(*size), components)
    points = np.concatenate(list(parts.values()), axis=1)[:, None]
    scaled = points[..., :3] * np.array([*size, 1], np.float32)
    body = extras.load("pose_format.numpy").NumPyPoseBody(fps, scaled, points[..., 3])
    buffer = io.BytesIO()
    library.Pose(header, body).write(buffer)
    return buffer.getvalue()
