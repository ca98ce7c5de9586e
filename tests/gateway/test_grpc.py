"""The services as a plain gRPC client sees them, knowing only what reflection tells it."""

from contextlib import ExitStack

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from tests.support import is_serving


class Reflected:
    def __init__(self, channel):
        self.channel = channel
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(database)
        names = [name for name in database.get_services() if name.startswith("evaltrail.")]
        self.methods = {m.name: m for name in names for m in pool.FindServiceByName(name).methods}

    def call(self, method_name, key=None, /, **fields):
        method = self.methods[method_name]
        request, response = map(GetMessageClass, (method.input_type, method.output_type))
        path = f"/{method.containing_service.full_name}/{method.name}"
        rpc = self.channel.unary_stream(path, request.SerializeToString, response.FromString)
        return list(
            rpc(request(**fields), metadata=[("authorization", f"Bearer {key}")] if key else [])
        )


@pytest.fixture
def services(stack):
    with ExitStack() as channels:
        yield {
            name: Reflected(channels.enter_context(grpc.insecure_channel(address)))
            for name, address in stack.state.grpc.items()
        }


def code_of(service, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as raised:
        service.call(*arguments, **fields)
    return raised.value.code()


def test_every_service_is_healthy_and_refuses_every_rpc_without_a_key(services):
    assert all(is_serving(service.channel) for service in services.values())
    codes = [code_of(service, name) for service in services.values() for name in service.methods]
    assert len(codes) > 30
    assert set(codes) == {grpc.StatusCode.UNAUTHENTICATED}


def test_services_check_roles_themselves(services, new_api, stack):
    denied = grpc.StatusCode.PERMISSION_DENIED
    assert code_of(services["dataset"], "CreateDataset", new_api("viewer").key, name="d") == denied
    assert code_of(services["experiment"], "ClaimSlice", stack.admin_key) == denied


def test_a_client_writes_and_reads_by_reflection(services, api):
    datasets, value = services["dataset"], '{"id":9007199254740993}'
    (created,) = datasets.call("CreateDataset", api.key, name="d")
    datasets.call("WriteItems", api.key, dataset_id=created.dataset.id, items=[{"input": value}])
    (page,) = datasets.call("ListItems", api.key, dataset_id=created.dataset.id)
    assert [item.input for item in page.items] == [value]


def test_an_error_carries_its_reason(services, api):
    with pytest.raises(grpc.RpcError) as raised:
        services["dataset"].call("GetDataset", api.key, dataset_id="é" * 5000)
    info = ErrorInfo()
    rpc_status.from_call(raised.value).details[0].Unpack(info)
    assert (raised.value.code(), info.reason) == (grpc.StatusCode.NOT_FOUND, "DATASET_NOT_FOUND")


@pytest.mark.parametrize("row", [{"output": "not json"}, {"scores": {"s": float("nan")}}])
def test_what_rest_could_not_send_is_refused_too(services, api, row):
    code = code_of(
        services["experiment"], "WriteRows", api.key, experiment_id=api.experiment(), rows=[row]
    )
    assert code == grpc.StatusCode.INVALID_ARGUMENT
