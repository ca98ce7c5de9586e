"""What `verify` has to say."""

import msgspec

from evaltrail.core.log.streams import Entity

# For each service. The rest are only counted.
LISTED_MAX = 50

RESTORE = "Restore a backup from before the damage, into an empty stack."
RESTORE_SEALED = "Restore a backup from after the seal and before the damage, into an empty stack."
REBUILD = "Run `evaltrail rebuild`."


def drop_schema(service: str) -> str:
    return f"Drop the schema {service}, which the service then makes again from the log."


def disputed(service: str) -> str:
    return (
        "Either the log or the tables have been changed, and a seal tells which. If it is the log,"
        f" restore a backup; to accept the log as it is, drop the schema {service}."
    )


class Finding(msgspec.Struct, omit_defaults=True):
    service: str
    problem: str
    remedy: str
    entity: str | None = None
    revision: int | None = None
    stream: str | None = None
    message: int | None = None
    table: str | None = None

    def __str__(self) -> str:
        entity = self.entity and self.entity.replace(".", " ", 1)
        place = (entity, f"revision {self.revision}" if self.revision else None)
        return f"{', '.join(filter(None, place)) or self.service}: {self.problem}"


class Report:
    """One service's part."""

    def __init__(self, service: str) -> None:
        self.service = service
        self.envelopes = self.chunks = self.rows = self.erasures_since_seal = 0
        self.findings: list[Finding] = []
        self.unlisted = 0
        # Why the tables were not compared, or not in full.
        self.unchecked: str | None = None

    def add(
        self,
        problem: str,
        remedy: str,
        entity: Entity | str | None = None,
        revision: int | None = None,
        *,
        stream: str | None = None,
        message: int | None = None,
        table: str | None = None,
    ) -> None:
        if len(self.findings) == LISTED_MAX:
            self.unlisted += 1
            return
        name = str(entity) if entity else None
        self.findings.append(
            Finding(self.service, problem, remedy, name, revision, stream, message, table)
        )
