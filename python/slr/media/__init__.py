"""From photos, videos and folders of frames to landmarks. Nothing here imports torch."""
