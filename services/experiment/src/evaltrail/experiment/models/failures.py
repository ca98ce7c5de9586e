"""What a provider's failure means: whose fault it is, and whether to ask again. No I/O."""

import re
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from evaltrail.core.outbound import retry_after

_PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
# OpenAI's and Anthropic's names for an account that cannot pay. They come with 429.
_UNPAID = re.compile(
    rb'"(insufficient_quota|credit_balance_exhausted|\w+_(spend|usage)_limit_(exceeded|reached))"'
)
_STATUS_OF_TYPE = {
    "invalid_request_error": HTTPStatus.BAD_REQUEST,
    "authentication_error": HTTPStatus.UNAUTHORIZED,
    "billing_error": HTTPStatus.PAYMENT_REQUIRED,
    "permission_error": HTTPStatus.FORBIDDEN,
    "not_found_error": HTTPStatus.NOT_FOUND,
    "rate_limit_error": HTTPStatus.TOO_MANY_REQUESTS,
}


class CallFailed(Exception):
    """The fault is not this question's."""


class CannotGoOn(CallFailed):
    """Every other call would fail in the same way."""


class TryAgain(CallFailed):
    def __init__(self, problem: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(problem)
        self.status = status
        self.wait_seconds = wait


def status_in(reply: bytes) -> int | None:
    """What an error in the body stands for. A router sends its 200 before the model answers."""
    try:
        body = msgspec.json.decode(reply)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    match body:
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            match error:
                case {"code": code} if re.fullmatch(r"[45]\d\d", str(code)):
                    return int(code)
                case {"type": str(kind)} if kind in _STATUS_OF_TYPE:
                    return _STATUS_OF_TYPE[kind]
            return HTTPStatus.BAD_GATEWAY
    return None


def raise_unless_the_questions(
    problem: str, status: int, headers: Mapping[str, str], reply: bytes
) -> None:
    wait, advice = retry_after(headers), headers.get("x-should-retry")
    is_unpaid = status == HTTPStatus.PAYMENT_REQUIRED
    if status == HTTPStatus.UNAUTHORIZED or _UNPAID.search(reply) or (is_unpaid and wait is None):
        raise CannotGoOn(problem)
    may_pass = (
        is_unpaid or status in _PASSING_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    )
    if advice == "true" or (may_pass and advice != "false"):
        raise TryAgain(problem, status, wait)
    # These two mostly mean a refused key or an unknown model, but can be about one question.
    if may_pass or status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        raise CallFailed(problem)
