"""Templates into responses."""

import re
from functools import cache, partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import jinja2
import msgspec
from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import HTMLResponse, RedirectResponse

from evaltrail.core import jsontext
from evaltrail.core.failures import has_failed
from evaltrail.core.rpc.declarations import spelled_values
from evaltrail.core.times import moment, spelled_time
from evaltrail.gateway.rest.codec import codec_for
from evaltrail.gateway.rest.responses import SAFE_HEADERS
from evaltrail.gateway.web import values
from evaltrail.sdk import wording

# So that after an upgrade no browser runs the scripts that it has kept.
STATIC_PATH = f"/static/{version('evaltrail')}"
_HEADERS = SAFE_HEADERS | {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "referrer-policy": "same-origin",
}


def as_json(message: Any) -> Any:
    """As the REST API gives it."""
    return msgspec.to_builtins(codec_for(message.DESCRIPTOR).write([message])[0])


def _as_sent(message: Any) -> str:
    return jsontext.encode(codec_for(message.DESCRIPTOR).write([message])[0])


def _word(message: Any, field: str, value: int | None = None) -> str:
    """An enum field's value, as the REST API spells it."""
    names = spelled_values(message.DESCRIPTOR.fields_by_name[field].enum_type)
    return names.get(getattr(message, field) if value is None else value, "unspecified")


def _seconds(thing: Any) -> float:
    return (moment(thing.end_time) - moment(thing.start_time)).total_seconds()


def _duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _iso(time: Timestamp) -> str:
    return spelled_time(moment(time))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__)),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {"static": STATIC_PATH, "wording": wording, "values": values}
    environment.filters |= {
        "as_json": as_json,
        "as_sent": _as_sent,
        "word": _word,
        "seconds": _seconds,
        "duration": _duration,
        "iso": _iso,
        "encoded": jsontext.encode,
        "has_failed": has_failed,
        "plain": jsontext.plain,
        "members": jsontext.members,
        "written": jsontext.written,
        "given": lambda json: json.strip() not in ("", "null", "{}", "[]"),
        "count": "{:,}".format,
        "percent": partial(wording.number, is_score=True),
        "number": partial(wording.number, is_score=False),
    }
    return environment


def render(template: str, status: int = HTTPStatus.OK, **context: Any) -> HTMLResponse:
    text = _templates().get_template(f"{template}.html").render(context)
    return HTMLResponse(text.replace("\0", "␀"), status, _HEADERS)


def go(path: str) -> RedirectResponse:
    """Only ever to a page of ours."""
    is_ours = re.fullmatch(r"/(?![/\\])[!-~]*", path)
    return RedirectResponse(path if is_ours else "/", HTTPStatus.SEE_OTHER, SAFE_HEADERS)
