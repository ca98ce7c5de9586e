"""A data directory's secrets key, and the next one while it is being rotated."""

import os
from pathlib import Path

from evaltrail.cli.local.files import kept_secret, write_private
from evaltrail.core.sealing import fingerprint
from evaltrail.sdk.local import DataDirectory

SECRETS_KEY = "EVALTRAIL_SECRETS_KEY"
_PREVIOUS_SECRETS_KEY = "EVALTRAIL_PREVIOUS_SECRETS_KEY"


class SecretsFiles:
    """A rotation can stop at any point: until it is finished, the stack starts with both keys."""

    def __init__(self, directory: DataDirectory) -> None:
        self.current = directory.path / "secrets.key"
        self.next = directory.path / "secrets.next.key"
        self.are_used = not os.environ.get(SECRETS_KEY)

    def environment(self) -> dict[str, str]:
        """What the files add to this process's own. It makes the first key."""
        if not self.are_used:
            return {}
        key = kept_secret(self.current)
        if self.next.exists():
            return {SECRETS_KEY: kept_secret(self.next), _PREVIOUS_SECRETS_KEY: key}
        return {SECRETS_KEY: key}

    def begin_rotation(self) -> None:
        kept_secret(self.next)

    def finish_rotation(self) -> Path:
        """Returns where the old key is kept, since earlier backups need it."""
        retired = self.current.with_name(f"secrets.{fingerprint(kept_secret(self.current))}.key")
        write_private(retired, self.current.read_bytes())
        self.next.replace(self.current)
        return retired
