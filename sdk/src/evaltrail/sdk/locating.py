"""Finding the server: the one named, else the one in the environment, else the local stack."""

import os

from evaltrail.sdk.transport import EvaltrailError


def locate(
    url: str | None = None, api_key: str | None = None, data_dir: os.PathLike[str] | None = None
) -> tuple[str, str]:
    """The server's address and a key for it. The local admin key is sent nowhere else."""
    url = url or os.environ.get("EVALTRAIL_URL")
    api_key = api_key or os.environ.get("EVALTRAIL_API_KEY")
    if url and api_key:
        return url, api_key
    from evaltrail.sdk.local import DataDirectory  # It needs a Unix.

    directory = DataDirectory(data_dir)
    stack = directory.running_stack()
    if stack and (url or stack.url).rstrip("/") == stack.url:
        return stack.url, api_key or stack.admin_key
    if url:
        raise EvaltrailError(f"set EVALTRAIL_API_KEY to a key for {url}")
    raise EvaltrailError(
        f"Evaltrail is not running in {directory.path}. Start it with `evaltrail up`,"
        " or set EVALTRAIL_URL and EVALTRAIL_API_KEY"
    )
