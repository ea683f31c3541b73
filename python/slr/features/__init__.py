"""From a recording's frames to batches of network inputs."""

from slr.clip import Recording
from slr.features.base import Features
from slr.features.hands import HandFeatures
from slr.features.handshapes import HandshapeFeatures
from slr.features.signs import SignFeatures
from slr.features.vectors import VectorFeatures

__all__ = ["FEATURE_KINDS", "SignFeatures", "landmark_features"]

FEATURE_KINDS: dict[str, type[Features]] = {
    kind.kind: kind for kind in (HandFeatures, HandshapeFeatures, SignFeatures, VectorFeatures)
}


def landmark_features(
    example: Recording, mirror: bool, of_hands: type[HandFeatures] = HandFeatures
) -> Features:
    """Choose the features for landmark files of the same form as `example`."""
    if example.has_hands:
        return of_hands(mirror)
    return VectorFeatures.unscaled(example.frames.shape[1])
