"""Variables in text. No I/O."""

import re
from collections.abc import Mapping

import msgspec

from evaltrail.core import jsontext
from evaltrail.core.limits import RECORD_BYTES_MAX, too_large

RENDERED_BYTES_MAX = 4 * RECORD_BYTES_MAX
_VARIABLE = re.compile(r"\{\{(\w+|metadata\.[^{}]+)\}\}")

# The JSON of each variable.
Values = Mapping[str, str | msgspec.Raw]


def variables_in(template: str) -> list[str]:
    return list(dict.fromkeys(_VARIABLE.findall(template)))


def near_variables(template: str) -> list[str]:
    """What was probably meant as one, such as {{ name }}."""
    found = dict.fromkeys(re.findall(r"\{\{[\w .-]{1,100}\}\}", template))
    return [text for text in found if not _VARIABLE.fullmatch(text)]


def is_metadata(variable: str) -> bool:
    return variable.startswith("metadata.")


def metadata_values(metadata: str) -> dict[str, str | msgspec.Raw]:
    return {f"metadata.{key}": value for key, value in jsontext.members(metadata).items()}


def check_rendered_size(template: str, values: Values) -> None:
    if sum(len(values.get(name, "")) for name in _VARIABLE.findall(template)) > RENDERED_BYTES_MAX:
        raise too_large("the prompt with its values", RENDERED_BYTES_MAX)


def render(template: str, values: Values) -> str:
    """Values go in once, as they are. A variable with no value stays as written."""
    check_rendered_size(template, values)
    return _VARIABLE.sub(
        lambda found: jsontext.plain(values[found[1]]) if found[1] in values else found[0], template
    )


def braced(variables: list[str]) -> str:
    return ", ".join(f"{{{{{name}}}}}" for name in variables)
