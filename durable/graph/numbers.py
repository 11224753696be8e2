"""Numbers and numeric strings, read exactly."""

import re
from decimal import Decimal

# Decimal alone would also take "NaN", "1_000", padding and digits of other scripts.
_NUMERIC = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,5})?", re.ASCII)
_LONGEST = 400  # Past any float written out. A longer text would be slow to read, and is just text.


def as_number(value: object) -> Decimal | None:
    """Return the decimal that `value` reads as, or None. A boolean is never a number."""
    if isinstance(value, str):
        return Decimal(value) if len(value) <= _LONGEST and _NUMERIC.fullmatch(value) else None
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    number = Decimal(str(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None
