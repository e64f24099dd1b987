"""The exceptions, and the warning."""

import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of this package's exceptions. Its text names the cause and, if known, a remedy."""


class QueryError(Error):
    """The SQL is wrong, or an expression failed."""


class NoSuchTableError(Error):
    """The catalog or folder has no such table or namespace."""


class NotIcebergError(Error):
    """The catalog knows the name as a view, or as a table of another format."""


class MissingFileError(Error):
    """A file does not exist."""


class DeniedError(Error):
    """A store or catalog refused the credentials."""


class InvalidError(Error):
    """A file or reply is damaged, or is not what it should be."""


class LimitError(Error):
    """A size, depth or memory limit was passed."""


class ConfigurationError(Error):
    """A location, setting or catalog property is wrong or absent."""


class UnavailableError(Error):
    """A store or catalog failed, or did not answer in time."""


class InterruptedReadError(Error):
    """A transfer broke off, or a file changed between two reads."""


class NoSuchPointError(Error):
    """History has no answer for a time, a version, a snapshot or a ref that the query names."""


class ForkError(Error):
    """The process was forked after its parent ran a query."""


class HistoryWarning(UserWarning):
    """An answer may be wrong or incomplete, or some configuration was not applied."""


_BY_KIND: dict[str, type[Error]] = {
    "Configuration": ConfigurationError,
    "Denied": DeniedError,
    "FileNotFound": MissingFileError,
    "Fork": ForkError,
    "Interrupted": InterruptedReadError,
    "Invalid": InvalidError,
    "Limit": LimitError,
    "NoSuchPoint": NoSuchPointError,
    "NoSuchTable": NoSuchTableError,
    "NotIceberg": NotIcebergError,
    "Query": QueryError,
    "Unavailable": UnavailableError,
}

for _public in [Error, HistoryWarning, *_BY_KIND.values()]:
    _public.__module__ = "iceberg_history"


def of_kind(kind: str, message: str) -> Error:
    """The native module calls this with the name of a Rust `ErrorKind`."""
    return _BY_KIND.get(kind, Error)(message)


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HistoryWarning, stacklevel=level)
