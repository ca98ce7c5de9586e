"""The errors that callers see, each with a stable reason."""

from typing import ClassVar, Self

from grpc import StatusCode


class ServiceError(Exception):
    code: ClassVar[StatusCode]
    default_reason: ClassVar[str]

    def __init__(self, message: str, *, reason: str = "", **details: object) -> None:
        super().__init__(message)
        self.reason = reason or self.default_reason
        self.details = {name: str(value) for name, value in details.items()}


class Refusal(ServiceError):
    """The request is at fault, so sending it again will not help."""

    def at(self, place: str) -> Self:
        """The same refusal, saying where in the request its cause is."""
        return type(self)(f"{place}: {self}", reason=self.reason, **self.details)


class Invalid(Refusal):
    code = StatusCode.INVALID_ARGUMENT
    default_reason = "INVALID_REQUEST"


class TooLarge(Refusal):
    code = StatusCode.RESOURCE_EXHAUSTED
    default_reason = "TOO_LARGE"


class Unauthenticated(Refusal):
    code = StatusCode.UNAUTHENTICATED
    default_reason = "UNAUTHENTICATED"


class Forbidden(Refusal):
    code = StatusCode.PERMISSION_DENIED
    default_reason = "FORBIDDEN"


class NotFound(Refusal):
    code = StatusCode.NOT_FOUND
    default_reason = "NOT_FOUND"

    @classmethod
    def of(cls, kind: str, wanted: str) -> "NotFound":
        return cls(f'there is no {kind} "{wanted[:300]}"', reason=f"{kind.upper()}_NOT_FOUND")


class NameTaken(Refusal):
    code = StatusCode.ALREADY_EXISTS
    default_reason = "NAME_TAKEN"

    @classmethod
    def of(cls, kind: str, name: str) -> "NameTaken":
        return cls(f'the {kind} "{name}" already exists; choose another name')

    @classmethod
    def since_deletion(cls, kind: str, name: str) -> "NameTaken":
        return cls(f'another {kind} is now named "{name}"; rename that one first')


class Conflict(Refusal):
    code = StatusCode.ABORTED
    default_reason = "CONFLICT"


class Unavailable(ServiceError):
    """A passing outage. A write that meets one may or may not have happened."""

    code = StatusCode.UNAVAILABLE
    default_reason = "UNAVAILABLE"


class Damaged(ServiceError):
    """The log does not hold what it should."""

    code = StatusCode.DATA_LOSS
    default_reason = "DAMAGED"


class Internal(ServiceError):
    code = StatusCode.INTERNAL
    default_reason = "INTERNAL"


class Fatal(Exception):
    """The process must stop, and the message tells the operator why."""
