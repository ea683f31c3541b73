"""The errors that bad input causes."""


class SlrError(Exception):
    """Something the user can fix; the message is one line that names the cause."""


class NoSignerError(SlrError):
    """A recording shows nobody signing."""


class MissingLibraryError(SlrError):
    """A feature needs something that is not installed."""
