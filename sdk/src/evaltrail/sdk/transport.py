"""Requests to the REST API: keys, errors, retries and paging."""

import io
import os
import ssl
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
import tenacity

RETRY_SECONDS_DEFAULT = 30
_CONNECT_SECONDS_MAX = 10
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS_MAX, sock_read=600)
# The server gives these routes an hour.
_ERASING = (":erase", "erasures:search")
_ERASING_TIMEOUT = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS_MAX, sock_read=3660)
_PAGE_SIZE = 10_000
_PASSING_STATUSES = (429, 502, 503, 504)
# OpenSSL's codes for a chain that leads to no trusted authority.
_UNKNOWN_AUTHORITY = (2, 7, 18, 19, 20, 21)
_BACKOFF = tenacity.wait_random_exponential(0.25, max=4, min=0.1)
_PLAIN_TYPES: dict[type, Any] = {Mapping: dict, str: str, float: float, int: int, Sequence: list}


class EvaltrailError(Exception):
    """`code` is the API's stable reason, such as DATASET_NOT_FOUND."""

    def __init__(self, message: str, code: str = "", status: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class Unreachable(EvaltrailError):
    """The server stayed away. A write that ends so may or may not have happened."""

    retry_after_seconds = 0


def _pause(state: tenacity.RetryCallState) -> float:
    """What the server asked for, and a random time more, so that clients come back apart."""
    error = state.outcome and state.outcome.exception()
    return _BACKOFF(state) + (error.retry_after_seconds if isinstance(error, Unreachable) else 0)


class _Untrusted(Unreachable):
    """Asking again at once will not help, but rows are still worth keeping for later."""


def _trust_for(url: str) -> ssl.SSLContext | bool:
    path = os.environ.get("EVALTRAIL_TLS_CA")
    if not path or not url.lower().startswith("https:"):
        return True  # The system's authorities.
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise EvaltrailError(f"cannot use EVALTRAIL_TLS_CA, {path}: {error}") from None


def _distrust_of(error: Exception) -> str:
    cause = str(getattr(error, "verify_message", error))
    if getattr(error, "verify_code", None) not in _UNKNOWN_AUTHORITY:
        return cause
    if path := os.environ.get("EVALTRAIL_TLS_CA"):
        return f"{cause}. Its authority is not in EVALTRAIL_TLS_CA, {path}"
    return f"{cause}. For a private authority, set EVALTRAIL_TLS_CA to its certificate's file"


def _as_json(value: object) -> object:
    """Pydantic models, NumPy values and other mappings and sequences, as JSON."""
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json")
    if to_list := getattr(value, "tolist", None):
        return to_list()
    for kind, plain in _PLAIN_TYPES.items():
        if isinstance(value, kind):
            return plain(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


encode = msgspec.json.Encoder(enc_hook=_as_json).encode


def path_of(template: str, *parts: object) -> str:
    return template.format(*(quote(str(part), safe="") for part in parts))


def parameter(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _given(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if value is not None}


class Transport:
    def __init__(
        self, url: str, api_key: str, retry_seconds: float = RETRY_SECONDS_DEFAULT
    ) -> None:
        self.url = url.rstrip("/")
        self._api_key = api_key.strip()
        self._retry_seconds = retry_seconds
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def get(self, path: str, **query: object) -> Any:
        return await self.request("GET", path, query=query)

    async def post(self, path: str, **body: object) -> Any:
        return await self.request("POST", path, body=body)

    async def pages(self, path: str, plural: str, **query: object) -> AsyncIterator[Any]:
        """Every element of a list."""
        query = {"limit": _PAGE_SIZE, **query}
        while True:
            page = await self.get(path, **query)
            for element in page[plural]:
                yield element
            if not page["nextCursor"]:
                return
            query["cursor"] = page["nextCursor"]

    async def request(
        self,
        verb: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: Mapping[str, object] | None = None,
        form: Callable[[], aiohttp.FormData] | None = None,
        idempotency_key: str | None = "",
    ) -> Any:
        """A write gets a new idempotency key by default. None is for one that is safe to repeat."""
        headers = {}
        if verb != "GET" and idempotency_key is not None:
            headers["idempotency-key"] = idempotency_key or uuid.uuid4().hex
        data = None
        if body is not None:
            data, headers["content-type"] = encode(_given(body)), "application/json"
        async for attempt in self._attempts():
            with attempt:
                async with self._open(
                    verb, path, query, headers, form() if form else data
                ) as reply:
                    answer = await reply.read()
        return msgspec.json.decode(answer)

    async def download(
        self, path: str, query: Mapping[str, object], write: Callable[[bytes], object]
    ) -> None:
        async with AsyncExitStack() as opened:
            async for attempt in self._attempts():  # Only until the first byte is written.
                with attempt:
                    reply = await opened.enter_async_context(self._open("GET", path, query))
            async for data in reply.content.iter_any():
                write(data)

    async def save(
        self,
        path: str,
        query: Mapping[str, object],
        file: Path,
        on_progress: Callable[[int], object] = int,
    ) -> int:
        """The file appears only once it is whole. Returns its size."""
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            with draft.open("wb") as opened:
                await self.download(
                    path, query, lambda data: on_progress(opened.tell() + opened.write(data))
                )
                size = opened.tell()
            draft.replace(file)
        return size

    def _attempts(self) -> tenacity.AsyncRetrying:
        return tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda error: type(error) is Unreachable),
            stop=tenacity.stop_before_delay(self._retry_seconds),
            wait=_pause,
            reraise=True,
        )

    @asynccontextmanager
    async def _open(
        self,
        verb: str,
        path: str,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        data: object = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One attempt, whose body the caller reads."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                headers={"x-api-key": self._api_key},
                connector=aiohttp.TCPConnector(ssl=_trust_for(self.url)),
            )
        parameters = [
            (name, parameter(each))
            for name, value in _given(query).items()
            for each in (value if isinstance(value, list | tuple) else [value])
        ]
        try:
            async with self._session.request(
                verb,
                self.url + (path if path.startswith("/") else f"/api/v1/{path}"),
                params=parameters,
                headers=headers,
                data=io.BytesIO(data) if isinstance(data, bytes) else data,
                timeout=_ERASING_TIMEOUT if path.endswith(_ERASING) else _TIMEOUT,
                allow_redirects=False,  # The key would go along.
            ) as response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    refusal = self._error_in(response.status, await response.read())
                    asked = response.headers.get("retry-after", "")
                    if isinstance(refusal, Unreachable) and asked.isdecimal():
                        refusal.retry_after_seconds = int(asked)
                    raise refusal
                yield response
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise EvaltrailError(f'"{self.url}" is not an address like http://host:8700') from None
        except aiohttp.ClientConnectorCertificateError as error:
            problem = _distrust_of(error.certificate_error)
            raise _Untrusted(
                f"the certificate of {self.url} is not trusted: {problem}", "UNTRUSTED_CERTIFICATE"
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"no answer from {self.url}: {error}"
            if isinstance(error, aiohttp.ServerDisconnectedError) and self.url.startswith("http:"):
                problem += ". If the server has TLS, the address must begin with https:"
            raise Unreachable(problem, "UNREACHABLE") from error

    def _error_in(self, status: int, body: bytes) -> EvaltrailError:
        kind = Unreachable if status in _PASSING_STATUSES else EvaltrailError
        try:
            error = msgspec.json.decode(body)["error"]
            return kind(error["message"], error["code"], status)
        except (msgspec.DecodeError, UnicodeError, KeyError, TypeError):
            return kind(f"{self.url} answered {status}, and not as Evaltrail does", status=status)
