"""Reading a number out of prose. No I/O."""

import contextlib
import re
from collections import deque
from decimal import Decimal

_TEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
# A unit's power, as in m^2.
_POWER = re.compile(r"(?<=[^\W\d])\^\{?\d\}?")
_NUMBER = re.compile(
    r"""(?P<sign>(?<![^\W_])(?<!\))[-−–][$€£]?)?
        (?: (?P<point>[1-9]\d{0,2}(?:(?:,\d\d){1,9},\d{3}|(?:[,'\ \xa0\u202f]\d{3}){1,9})
                     (?!,?\d)(?:\.\d+)?)
          | (?<![\d,])(?P<comma>(?:\d{1,3}(?:[.\ \xa0\u202f]\d{3}){1,9}|\d++),\d++(?!,\d)
                               |\d{1,3}(?:\.\d{3}){2,9}(?!\d))
          | (?<![\d/])(?P<above>\d++)/(?P<below>[1-9]\d*+)(?![/.]\d)
          | (?P<plain>(?:\d++(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?) )""",
    re.VERBOSE,
)


def last_number(text: str) -> Decimal | None:
    """1,234 is over a thousand, and 1,5 is one and a half."""
    text = _POWER.sub("", _TEX_FRACTION.sub(r"\1/\2", re.sub(r"\{,\}|\\,", ",", text)))
    last = deque(_NUMBER.finditer(text), maxlen=1)
    if not last:
        return None
    found = last[0]
    digits = (
        found["plain"]
        or found["above"]
        or re.sub(r"[^\d.]", "", found["point"] or "")
        or re.sub(r"[^\d,]", "", found["comma"]).replace(",", ".")
    )
    number = Decimal(digits)
    with contextlib.suppress(ArithmeticError):
        number = number / Decimal(found["below"]) if found["below"] else number
    return number.copy_negate() if found["sign"] else number
