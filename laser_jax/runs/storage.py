"""Telling a bucket that can't be reached from a file that is damaged. Each layer has its own exceptions for both."""

import contextlib
import os
from collections.abc import Iterator

from laser_jax.messages import UserError

# TensorFlow and Google's clients raise these. They are matched by package, so that none has to be imported.
CLIENT_PACKAGES = ("tensorflow.python.framework.errors", "google.auth", "google.api_core", "gcsfs", "aiohttp")
CLIENT_ERRORS_OF_DAMAGE = ("NotFoundError", "NotFound", "DataLossError", "OutOfRangeError")
# TensorStore raises ValueError for everything, and begins the message with a status.
STATUSES_OF_ACCESS = (
    "UNAVAILABLE",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "CANCELLED",
    "UNAUTHENTICATED",
    "PERMISSION_DENIED",
)


def is_access_fault(error: BaseException | None) -> bool:
    """Whether this error, or one that caused it, comes from the network or from credentials."""
    while error is not None:
        if isinstance(error, PermissionError | ConnectionError | TimeoutError):
            return True
        if type(error).__module__.startswith(CLIENT_PACKAGES):
            return type(error).__name__ not in CLIENT_ERRORS_OF_DAMAGE
        if isinstance(error, ValueError) and str(error).startswith(STATUSES_OF_ACCESS):
            return True
        error = error.__cause__
    return False


@contextlib.contextmanager
def explained(location: str | os.PathLike[str]) -> Iterator[None]:
    """Turn what goes wrong with a bucket into one message."""
    try:
        yield
    except Exception as error:
        from_bucket = is_access_fault(error) or type(error).__module__.startswith(CLIENT_PACKAGES)
        if not (from_bucket and os.fspath(location).startswith("gs://")):
            raise
        reason = " ".join(str(error).partition(" [")[0].split())  # TensorStore appends its source lines in brackets.
        raise UserError(
            f"Can't reach {location} ({reason}). Check the network, the bucket's name and your credentials "
            "(gcloud auth application-default login), and run the same command again."
        ) from None
