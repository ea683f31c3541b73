"""From a clip to batches of network inputs."""

from collections.abc import Callable

from slr.clip import Clip
from slr.features.base import Features
from slr.features.cues import CueFeatures
from slr.features.hands import HandFeatures
from slr.features.handshapes import HandshapeFeatures
from slr.features.photos import PhotoFeatures
from slr.features.signs import SignFeatures
from slr.features.skeletons import SkeletonFeatures
from slr.features.streams import StreamFeatures
from slr.features.vectors import VectorFeatures, vector_width
from slr.features.video import SignVideoFeatures, VideoFeatures, WindowFeatures

__all__ = ["FEATURE_KINDS", "HandFeatures", "SignFeatures", "landmark_features"]

FEATURE_KINDS: dict[str, type[Features]] = {
    kind.kind: kind
    for kind in (
        CueFeatures,
        HandFeatures,
        HandshapeFeatures,
        PhotoFeatures,
        SignFeatures,
        SkeletonFeatures,
        StreamFeatures,
        VectorFeatures,
        VideoFeatures,
        SignVideoFeatures,
        WindowFeatures,
    )
}


def landmark_features(
    of_hands: Callable[[bool], HandFeatures], clips: list[Clip], *, mirror: bool = True
) -> Features:
    """Choose the features for landmark files of the same form as the first clip's."""
    width = vector_width(clips[0])
    return VectorFeatures.unscaled(width) if width else of_hands(mirror)
