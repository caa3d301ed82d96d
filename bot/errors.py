"""The one kind of failure that users are meant to read."""


class LocksightError(Exception):
    """A job could not be done. The message names the cause and, where there is one, the mend."""

    may_be_lag = False
    """Whether GitHub may only be behind its own webhook."""


class TemporaryError(LocksightError):
    """The same job may well succeed later."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Lagging(TemporaryError):
    """Nothing has failed, but something that the job needs has yet to show on GitHub."""

    may_be_lag = True


class DatabaseError(TemporaryError):
    """Its message holds the database's address, and so is for the operator alone."""


def public_cause(error: Exception) -> str:
    """For a check run or the audit log, whose readers must learn nothing of the server's inside."""
    if isinstance(error, DatabaseError):
        return "Locksight's database failed."
    if isinstance(error, LocksightError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"Locksight's machine failed: {error.strerror}."
    return f"Internal error: {type(error).__name__}."


def is_lag(error: Exception) -> bool:
    return isinstance(error, LocksightError) and error.may_be_lag


def is_temporary(error: Exception) -> bool:
    """A disk that is full, or a cache deleted meanwhile, passes too."""
    return isinstance(error, TemporaryError | OSError)
