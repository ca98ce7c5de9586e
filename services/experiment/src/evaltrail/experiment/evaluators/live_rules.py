"""What makes a rule for live traffic valid. No I/O."""

import re

from evaltrail.api.v1.evaluator_pb2 import LiveRule
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_names, check_range

HOURLY_CAP_DEFAULT = 1000
HOURLY_CAP_MAX = 1_000_000
_VARIABLE = re.compile(r"input|output|context|tool_calls|metadata\..+")
_PATH = re.compile(r"(.+:)?(input|output|attributes)(\.[^:]+)?")


def complete_rule(rule: LiveRule) -> None:
    """Check it, and fill in its defaults."""
    for field, default in (
        ("active", True),
        ("sampling_rate", 1),
        ("hourly_cap", HOURLY_CAP_DEFAULT),
    ):
        if not rule.HasField(field):  # type: ignore[arg-type]
            setattr(rule, field, default)
    if not 0 <= rule.sampling_rate <= 1:
        raise Invalid('"live.samplingRate" must be from 0 to 1')
    check_range("live.hourlyCap", rule.hourly_cap, HOURLY_CAP_MAX)
    check_names("live.tags", rule.tags.values)
    for name, path in list(rule.variables.items()):
        if not _VARIABLE.fullmatch(name):
            raise Invalid(
                f'"live.variables" has "{name[:100]}";'
                " it takes input, output, context, tool_calls and metadata.KEY"
            )
        if not path:
            del rule.variables[name]
        elif len(path) > 1000 or not _PATH.fullmatch(path):
            raise Invalid(f'the path of "{name[:100]}" must be like input.question or SPAN:output')
