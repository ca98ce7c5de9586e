"""The OpenAPI document, from the same routes and types that translate the requests."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from evaltrail.api.v1.options_pb2 import Role
from evaltrail.core.rpc.declarations import is_map, spelled
from evaltrail.gateway.rest.codec import codec_for
from evaltrail.gateway.rest.comments import comment_on
from evaltrail.gateway.rest.parameters import parameters_of
from evaltrail.gateway.rest.responses import ErrorBody
from evaltrail.gateway.rest.routes import Route

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_FILE = {"type": "string", "format": "binary"}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key and request gives the first result.",
    "schema": {"type": "string", "maxLength": 256},
}


def _content(name: str, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": {"$ref": _REFERENCE.format(name=name)}}}


def openapi_document(routes: Sequence[Route], base: str) -> Json:
    messages = [message for route in routes for message in (route.request, route.body, route.reply)]
    structs = [ErrorBody, *(codec_for(message).struct for message in messages)]
    _, schemas = msgspec.json.schema_components(structs, ref_template=_REFERENCE)
    for schema in schemas.values():
        for member in schema["properties"].values():
            member.pop("default", None)
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(f"/{route.path}", {})[route.verb.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Evaltrail", "version": version("evaltrail")},
        "servers": [{"url": base}],
        "security": [{"apiKey": []}, {"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-KEY"},
                "bearer": {"type": "http", "scheme": "bearer"},
            },
        },
    }


def _parameter_schemas(route: Route, schemas: Json) -> Json:
    result = {}
    for name, (*_, field) in parameters_of(route.request).items():
        if field.name not in route.path_fields:
            schema = schemas[field.containing_type.name]["properties"][field.json_name]
            as_text = {
                "type": "string",
                "description": f"A JSON object. {comment_on(field.full_name)}",
            }
            result[name] = as_text if is_map(field) else schema
    return result


def _operation(route: Route, schemas: Json) -> Json:
    method = route.method
    role = spelled(Role, method.rpc.role)
    success = {"description": "Done.", "content": _content(route.reply.name)}
    if route.is_download:
        success["content"] = {"*/*": {"schema": _FILE}}
    if route.is_event_stream:
        success["content"] = _content(route.reply.name, "text/event-stream")
    operation: Json = {
        "operationId": method.name,
        "tags": [method.descriptor.containing_service.name],
        "description": f"{comment_on(method.descriptor.full_name)} Needs the {role} role.",
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in route.path_fields
        ],
        "responses": {
            "201" if method.rpc.creates else "200": success,
            "default": {"description": "An error.", "content": _content(ErrorBody.__name__)},
        },
    }
    if "existed" in method.descriptor.output_type.fields_by_name:
        operation["responses"]["200"] = {**success, "description": "It existed already."}
    if route.verb != "GET":
        operation["parameters"].append(_IDEMPOTENCY_KEY)
    if route.has_json_body:
        operation["requestBody"] = {"content": _content(route.body.name)}
    elif route.is_upload:
        parts = {"file": _FILE, **_parameter_schemas(route, schemas)}
        form = {"type": "object", "required": ["file"], "properties": parts}
        operation["requestBody"] = {
            "required": True,
            "content": {"multipart/form-data": {"schema": form}},
        }
    else:
        operation["parameters"] += [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in _parameter_schemas(route, schemas).items()
        ]
    return operation
