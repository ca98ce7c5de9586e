"""The state of the git checkout that an experiment was run from."""

import os
import subprocess

# CI systems check out a bare commit, and name its branch in one of these.
_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
    "CI_COMMIT_BRANCH",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "BITBUCKET_BRANCH",
    "CHANGE_BRANCH",
    "BRANCH_NAME",
)
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")


def _first_set(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def target_branch() -> str | None:
    """The branch that this pull request would be merged into."""
    return _first_set(_TARGET_VARIABLES)


def _git(*arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout.decode(errors="replace").strip()


def _branch() -> str | None:
    checked_out, named = _git("branch", "--show-current"), _first_set(_BRANCH_VARIABLES)
    target = target_branch()
    branch = (named or checked_out) if target else (checked_out or named)
    # A fork's own "main" must not become the base of everyone else's pull requests.
    return f"pull-request/{branch}" if branch and branch == target else branch or None


def repo_info() -> dict[str, object] | None:
    commit = _git("log", "-1", "--no-show-signature", "--format=%H%n%an%n%cI%n%s")
    info: dict[str, object] = {"branch": _branch()}
    if commit:
        names = ("commit", "author_name", "commit_time", "commit_message")
        info |= zip(names, commit.split("\n"), strict=False)
        info["tag"] = _git("describe", "--tags", "--exact-match") or None
        info["dirty"] = bool(_git("status", "--porcelain", "--untracked-files=no"))
    return {name: value for name, value in info.items() if value is not None} or None
