"""The loop that a user would write: one MediaPipe Holistic over every frame of some videos."""

import sys

import av

from slr.media.graphs import Graph

holistic, hands = Graph("holistic", still=False), 0
for path in sys.argv[1:]:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            found = holistic(frame.to_ndarray(format="rgb24"))
            hands += bool(found.left_hand_landmarks or found.right_hand_landmarks)
holistic.close()
print(f"hands in {hands} frames")
