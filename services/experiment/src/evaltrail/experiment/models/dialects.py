"""Which wire format a connection speaks, and what may be asked of it. No I/O."""

from evaltrail.api.v1 import connection_pb2 as api
from evaltrail.api.v1.work_pb2 import OpenConnection
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name
from evaltrail.experiment.models.agent import agent
from evaltrail.experiment.models.anthropic import anthropic
from evaltrail.experiment.models.openai import azure, openai
from evaltrail.experiment.models.wire import Dialect

_OWN_PARAMETERS = ("model", "messages", "stream")


def check_model(connection: api.Connection, model: str) -> None:
    if model or connection.provider != api.PROVIDER_AGENT:
        check_name("model", model)
    if connection.provider == api.PROVIDER_AZURE and not model.strip("."):
        raise Invalid('"model" must be the name of a deployment')


def check_parameters(parameters: str) -> None:
    jsontext.check_object("parameters", parameters)
    for name in _OWN_PARAMETERS:
        if name in jsontext.members(parameters):
            raise Invalid(f'"parameters" cannot set "{name}"')


def dialect_of(opened: OpenConnection, model: str) -> Dialect:
    connection = opened.connection
    address = (connection.base_url, opened.secrets.api_key)
    match connection.provider:
        case api.PROVIDER_AZURE:
            return azure(*address, connection.api_version, model)
        case api.PROVIDER_ANTHROPIC:
            return anthropic(*address, connection.api_version)
        case api.PROVIDER_AGENT:
            return agent(*address)
    return openai(*address)
