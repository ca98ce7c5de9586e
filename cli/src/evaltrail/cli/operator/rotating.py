"""Switching the services to a new secrets key."""

import dataclasses
from pathlib import Path

import grpc

from evaltrail.api.v1.access_pb2 import AdoptSecretsKeyRequest
from evaltrail.api.v1.access_pb2_grpc import AccessServiceStub
from evaltrail.api.v1.secrets_pb2 import ResealSecretsRequest
from evaltrail.api.v1.secrets_pb2_grpc import SecretsServiceStub
from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.secrets_files import SecretsFiles
from evaltrail.cli.operator.services import Services, with_services
from evaltrail.cli.operator.site import Site
from evaltrail.cli.output import print_json, say
from evaltrail.core.rpc.calls import API_KEY
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from evaltrail.core.sealing import fingerprint
from evaltrail.core.settings import Settings

_CALL_SECONDS_MAX = 600


@dataclasses.dataclass
class _Outcome:
    fingerprint: str
    sealed: int = 0
    remaining: list[str] = dataclasses.field(default_factory=list)
    unreadable: list[str] = dataclasses.field(default_factory=list)


def rotate(data_dir: Path | None, as_json: bool) -> None:
    site = Site(data_dir)
    site.require_data()
    files = SecretsFiles(site.directory)
    is_in_files = not site.is_cluster and files.are_used
    if is_in_files and not files.current.exists():
        raise Failure(f"there is no {files.current}; set the keys that the stack runs with")
    if is_in_files and not files.next.exists():
        if site.running:
            raise Failure("stop the stack first, since its processes must start with the new key")
        files.begin_rotation()
    settings = site.settings
    if settings.previous_secrets_key in ("", settings.secrets_key):
        raise Failure(
            "set the new key as EVALTRAIL_SECRETS_KEY and the old as"
            " EVALTRAIL_PREVIOUS_SECRETS_KEY, here and in every process"
        )

    async def switch(services: Services) -> None:
        outcome = await _switch(services, settings)
        if as_json:
            print_json(outcome)
        if outcome.remaining:
            raise Failure(
                f"keep the previous key: it still seals {', '.join(outcome.remaining)}."
                " See `evaltrail verify`, and then run this again"
            )
        say(
            f"The secrets key {outcome.fingerprint} is in use, and seals the secrets of"
            f" {outcome.sealed:,} connections and webhooks.",
            aside=as_json,
        )
        if outcome.unreadable:
            say(f"Neither key opens those of {', '.join(outcome.unreadable)}.", aside=True)
        if is_in_files:
            say(f"Earlier backups need the old key, now in {files.finish_rotation()}", aside=True)
        else:
            say("Now restart every process without EVALTRAIL_PREVIOUS_SECRETS_KEY.", aside=True)

    with_services(site, switch)


async def _switch(services: Services, settings: Settings) -> _Outcome:
    new, metadata = fingerprint(settings.secrets_key), ((API_KEY, settings.service_key),)

    async def reseal() -> _Outcome:
        outcome = _Outcome(new)
        for host in JOURNAL_HOSTS:
            async with services.channel(host) as channel:
                try:
                    done = await SecretsServiceStub(channel).ResealSecrets(
                        ResealSecretsRequest(), metadata=metadata, timeout=_CALL_SECONDS_MAX
                    )
                except grpc.aio.AioRpcError as error:
                    raise _failure(host, error) from None
            outcome.sealed += done.current_count
            outcome.remaining += done.remaining_ids
            outcome.unreadable += done.unreadable_ids
        return outcome

    await reseal()  # It changes nothing yet, but shows that each service knows the new key.
    async with services.channel("gateway") as channel:
        try:
            await AccessServiceStub(channel).AdoptSecretsKey(
                AdoptSecretsKeyRequest(fingerprint=new),
                metadata=metadata,
                timeout=_CALL_SECONDS_MAX,
            )
        except grpc.aio.AioRpcError as error:
            raise _failure("gateway", error) from None
    return await reseal()


def _failure(host: str, error: grpc.aio.AioRpcError) -> Failure:
    if error.code() is grpc.StatusCode.UNAUTHENTICATED:
        return Failure(f"the {host} service does not have the new key; restart it with both")
    return Failure(f"the {host} service could not rotate the key: {error.details()}")
