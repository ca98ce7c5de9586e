"""Variables in text. No I/O."""

import re
from collections.abc import Mapping

import msgspec

from evaltrail.core import jsontext

_VARIABLE = re.compile(r"\{\{(\w+|metadata\.[^{}]+)\}\}")

# The JSON of each variable.
Values = Mapping[str, str | msgspec.Raw]


def variables_in(template: str) -> list[str]:
    return list(dict.fromkeys(_VARIABLE.findall(template)))


def is_metadata(variable: str) -> bool:
    return variable.startswith("metadata.")


def metadata_values(metadata: str) -> dict[str, str | msgspec.Raw]:
    return {f"metadata.{key}": value for key, value in jsontext.members(metadata).items()}


def render(template: str, values: Values) -> str:
    """Values go in once, as they are. A variable with no value stays as written."""
    return _VARIABLE.sub(
        lambda found: jsontext.plain(values[found[1]]) if found[1] in values else found[0], template
    )


def braced(variables: list[str]) -> str:
    return ", ".join(f"{{{{{name}}}}}" for name in variables)
