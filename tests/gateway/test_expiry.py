from datetime import UTC, datetime, timedelta

import grpc
import pytest

from evaltrail.api.v1.secrets_pb2 import ResealSecretsRequest
from evaltrail.api.v1.secrets_pb2_grpc import SecretsServiceStub
from harness.stack import eventually
from tests.support import Api, ok, refused


def after(**time):
    return f"{datetime.now(UTC) + timedelta(**time):%Y-%m-%dT%H:%M:%S}Z"


def test_an_expired_key_is_refused_by_every_service_and_stays_listed(api, stack):
    key = api.post("keys", name="brief", role="viewer", expiresAt=after(seconds=3))
    message = f'the API key "brief" expired at {key["expiresAt"]}'
    with Api(stack.url, key["key"]) as holder:
        eventually(lambda: not holder.http.get("datasets").is_success)
        assert holder.http.get("datasets").json()["error"]["code"] == "KEY_EXPIRED"
        assert refused(holder.http.get("datasets"), 401) == message
    for address in stack.state.grpc.values():
        with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
            SecretsServiceStub(channel).ResealSecrets(
                ResealSecretsRequest(), metadata=[("x-api-key", key["key"])]
            )
        assert refusal.value.details() == message
    listed = {each["name"]: each["expiresAt"] for each in api.get("keys")["keys"]}
    assert listed == {"brief": key["expiresAt"], "tester": None}


@pytest.mark.parametrize("time", ["2020-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "soon", 5])
def test_an_expiry_is_a_time_in_the_future(api, time):
    request = {"name": "k", "role": "viewer", "expiresAt": time}
    assert "expiresAt" in refused(api.http.post("keys", json=request), 400)


def test_a_key_that_expires_makes_none_that_outlasts_it(api):
    parent = api.post("keys", name="parent", role="admin", expiresAt=after(days=1))
    with Api(api.url, parent["key"]) as holder:
        child = holder.post("keys", name="child", role="admin")
        assert (child["expiresAt"], child["createdBy"]["id"]) == (parent["expiresAt"], parent["id"])
        request = {"name": "k", "role": "admin", "expiresAt": after(days=2)}
        assert "later than your own" in refused(holder.http.post("keys", json=request), 400)


def test_an_admin_key_that_expires_does_not_replace_the_last(root):
    (first,) = root.get("keys", name="admin")["keys"]
    other = root.post("keys", name="k", role="admin", projectId="*", expiresAt=after(days=1))
    assert "never expires" in refused(root.http.delete(f"keys/{first['id']}"), 409)
    ok(root.http.delete(f"keys/{other['id']}"))
