"""The part of a run's error that quotes a provider, who may have repeated an item."""

import re

NO_SUCCESS = "no item succeeded"
ANSWERED = "the provider answered"
# Python and PostgreSQL read this alike. The group is what stays.
QUOTE = f"(?s)({NO_SUCCESS}|{ANSWERED} [0-9]+)[;:].*"


def without_quote(error: str) -> str:
    return re.sub(QUOTE, r"\1", error)
