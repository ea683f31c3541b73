"""Defaults and limits that the command line shows without importing torch."""

DEFAULT_FPS = 30.0
BEAM_SIZE = 10
MAX_BEAM_SIZE = 1000
DEFAULT_MODEL = "asl-fingerspelling"
