"""The one kind of failure that users are meant to read."""


class LocksightError(Exception):
    """A job could not be done. The message names the cause and, where there is one, the mend."""


class TemporaryError(LocksightError):
    """The same job may well succeed later."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
