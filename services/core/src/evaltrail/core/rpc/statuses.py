"""Errors as gRPC statuses with a google.rpc.ErrorInfo, and back."""

import asyncpg
import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status

from evaltrail.core.errors import Internal, Invalid, ServiceError, Unavailable
from evaltrail.core.outages import OUTAGES, what_is_full
from evaltrail.core.telemetry import log

RETRY_SECONDS = 1
DETAILS_KEY = "grpc-status-details-bin"
# A status travels in trailers, twice, and clients refuse more than 8 KB of those.
_MESSAGE_BYTES_MAX = 1500
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def code_of(status: Status) -> grpc.StatusCode:
    return _CODES[status.code]


def info_of(status: Status) -> ErrorInfo:
    info = ErrorInfo(reason=code_of(status).name)
    for detail in status.details:
        detail.Unpack(info)
    return info


class Refused(Exception):
    """Another service's answer, which is passed on as it is unless it is caught."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.message)
        self.status = status
        self.reason = info_of(status).reason


def status_of(error: Exception) -> Status:
    """What the caller is told. Only the log learns the particulars of an outage or a bug."""
    match error:
        case ServiceError():
            return _status(error)
        case Refused():
            return error.status
        case grpc.aio.AioRpcError():
            return _passed_on(error)
        case asyncpg.CharacterNotInRepertoireError():
            return _status(Invalid("the request holds a NUL character, which only JSON values may"))
        case _ if full := what_is_full(error):
            log.error("storage is full", error=repr(error))
            message = f"{full} is full; try again once an operator has made room"
            return _status(Unavailable(message, reason="STORAGE_FULL"))
        case _ if isinstance(error, OUTAGES):
            log.warning("a request met an outage", error=repr(error))
            return _status(Unavailable("the log or the database is not answering; try again"))
    log.error("a request failed", exc_info=error)
    return _status(Internal("something went wrong; the server's log has it under this request id"))


def _status(error: ServiceError) -> Status:
    message = str(error).encode(errors="replace")[:_MESSAGE_BYTES_MAX].decode(errors="ignore")
    status = Status(code=error.code.value[0], message=message)
    info = ErrorInfo(reason=error.reason, domain="evaltrail", metadata=error.details)
    status.details.add().Pack(info)
    if isinstance(error, Unavailable):
        status.details.add().Pack(RetryInfo(retry_delay=Duration(seconds=RETRY_SECONDS)))
    return status


def _passed_on(error: grpc.aio.AioRpcError) -> Status:
    if details := error.trailing_metadata().get(DETAILS_KEY):
        return Status.FromString(bytes(details))  # type: ignore[arg-type]
    if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
        return Status(code=error.code().value[0], message=error.details())
    log.warning("a service did not answer", code=error.code().name, error=error.details())
    return _status(Unavailable("one of Evaltrail's services is not answering; try again"))
