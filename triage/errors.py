"""Failures that get one plain message and an exit status, never a traceback."""


class TriageError(Exception):
    """The job could not be done whole. Exit status 1 is worth another try, and 2 is not."""

    exit_status = 1


class UsageError(TriageError):
    """The command or its settings are wrong."""

    exit_status = 2


class ServerError(TriageError):
    """A server did not give a usable answer. `status` is None if it gave none at all."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TransientError(ServerError):
    """The same request may work in a moment. If it was a write, it may have been made."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message, status=status)
        self.retry_after = retry_after


class LoginError(ServerError):
    """The credentials were refused, so no further request is worth sending."""

    exit_status = 2


class LoginUnavailableError(LoginError):
    """What gives out tokens did not answer, which may pass."""

    exit_status = 1


class LimitError(TriageError):
    """The work is past a stated limit of size or time."""


class TooManyRowsError(LimitError):
    """A list is too long to read. Parts of it may not be."""
