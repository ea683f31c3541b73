"""From a recording's frames to batches of network inputs."""

from slr.clip import Recording
from slr.features.base import Features
from slr.features.hands import HandFeatures
from slr.features.vectors import VectorFeatures

FEATURE_KINDS: dict[str, type[Features]] = {
    HandFeatures.kind: HandFeatures,
    VectorFeatures.kind: VectorFeatures,
}


def landmark_features(example: Recording, mirror: bool) -> Features:
    """Choose the features for landmark files of the same form as `example`."""
    if example.has_hands:
        return HandFeatures(mirror)
    return VectorFeatures.unscaled(example.frames.shape[1])
