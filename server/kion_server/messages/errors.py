"""Refusals that have an HTTP status of their own. Any other KionError is a 422."""

from kion_kit.errors import KionError


class Refusal(KionError):
    status: int


class NotSignedIn(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Stale(Refusal):
    """The request was made from a view of the contest that no longer holds."""

    status = 409


class TooMany(Refusal):
    status = 429

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(Refusal):
    """The server's own fault, which never costs an attempt."""

    status = 503
