"""The ways in which cards and chats spell a time."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[0-9]{9,14}(\.[0-9]+)?")
_TAVERN = re.compile(r"(\d{4})-(\d\d?)-(\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s(?: ?(\d{1,3})ms)?")
_SPOKEN = re.compile(
    r"([a-z]{3})[a-z]* (\d\d?), (\d{4}),? (\d\d?):(\d\d)(?::(\d\d))?\s?([ap])m", re.IGNORECASE
)
# strptime would read month names in the host's locale.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIRST_MILLISECOND_STAMP = 10**11  # as seconds this is the year 5138, as milliseconds 1973


def parse_date(value: object) -> datetime | None:
    """An aware time, or ``None`` if ``value`` is not one. A time with no zone is taken as UTC."""
    try:
        if isinstance(value, str):
            return _parse_text(value.strip())
        if isinstance(value, int | float) and not isinstance(value, bool):
            return _from_stamp(value)
    except (ValueError, OverflowError):
        pass
    return None


def write_date(moment: datetime) -> str:
    """As JavaScript prints it. An old story may hold a time that UTC lacks, which gives the nearest."""
    moment = min(max(moment, datetime.min.replace(tzinfo=UTC)), datetime.max.replace(tzinfo=UTC))
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _from_stamp(stamp: float) -> datetime:
    return _EPOCH + timedelta(milliseconds=stamp if stamp >= _FIRST_MILLISECOND_STAMP else stamp * 1000)


def _parse_text(text: str) -> datetime:
    if _NUMBER.fullmatch(text):
        return _from_stamp(float(text))
    if match := _TAVERN.fullmatch(text):
        year, month, day, hour, minute, second, milliseconds = map(int, match.groups("0"))
        return datetime(year, month, day, hour, minute, second, milliseconds * 1000, UTC)
    if match := _SPOKEN.fullmatch(text):
        day, year, hour, minute, second = map(int, match.groups("0")[1:6])
        hour = hour % 12 + 12 * (match[7].lower() == "p")
        return datetime(year, _MONTHS.index(match[1].lower()) + 1, day, hour, minute, second, tzinfo=UTC)
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
