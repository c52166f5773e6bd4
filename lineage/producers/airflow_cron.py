"""Respells cron as croniter reads it, which Airflow uses, so that cronsim finds the same slots."""

import re
from functools import lru_cache

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
NUMBERS = {
    name: number for names, first in ((MONTHS, 1), (WEEKDAYS, 0)) for number, name in enumerate(names, first)
}
LIMITS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
DAY, WEEKDAY = 2, 4


@lru_cache(maxsize=1024)
def from_croniter(expression: str) -> str:
    fields = expression.replace("?", "*").split()
    if len(fields) < len(LIMITS):
        return expression
    for index, limits in enumerate(LIMITS):
        fields[index] = ",".join(_unwrapped(term, *limits) for term in fields[index].split(","))
    fields[WEEKDAY] = re.sub(r"(?i)\bL(\d)", r"\1L", fields[WEEKDAY])
    if "*" not in (fields[DAY], fields[WEEKDAY]):
        # Either field may match, but cronsim wants both to if one begins with a star.
        for index in (DAY, WEEKDAY):
            fields[index] = re.sub(r"^\*(?=/(?!1$))", "{}-{}".format(*LIMITS[index]), fields[index])
    # Seconds come last in croniter, and first in cronsim.
    return " ".join(fields[5:] + fields[:5])


def _unwrapped(term: str, lowest: int, highest: int) -> str:
    """Splits a range that wraps around, such as SAT-SUN or the hours 22-2."""
    ends = [int(each) if each.isdecimal() else NUMBERS.get(each.lower(), -1) for each in term.split("-")]
    if len(ends) != 2 or not lowest <= ends[1] < ends[0] <= highest:
        return term
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in ((ends[0], highest), (lowest, ends[1])))
