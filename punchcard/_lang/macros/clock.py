"""The time and date macros, in English whatever the machine's locale."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

from .parser import Definition, Expansion

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ZONE = re.compile(r"UTC([+-][0-9]{1,4})")
_OTHER_DATES = ("%Y/%m/%d", "%m/%d/%Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%Y-%m-%d", "%Y-%m", "%Y")
_OTHER_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p")
_WORDS: dict[str, Callable[[datetime], str]] = {
    "YYYY": lambda time: f"{time.year:04}",
    "YY": lambda time: f"{time.year % 100:02}",
    "MMMM": lambda time: _MONTHS[time.month - 1],
    "MMM": lambda time: _MONTHS[time.month - 1][:3],
    "DDDD": lambda time: time.strftime("%j"),
    "dddd": lambda time: _DAYS[time.weekday()],
    "ddd": lambda time: _DAYS[time.weekday()][:3],
    "dd": lambda time: _DAYS[time.weekday()][:2],
    "A": lambda time: "AM" if time.hour < 12 else "PM",
    "a": lambda time: "am" if time.hour < 12 else "pm",
    "SSS": lambda time: time.strftime("%f")[:3],
    "SS": lambda time: time.strftime("%f")[:2],
    "S": lambda time: time.strftime("%f")[:1],
    "ZZ": lambda time: time.strftime("%z"),
    "Z": lambda time: time.isoformat()[-6:],
}
_LAYOUTS = {
    "LT": "h:mm A",
    "LTS": "h:mm:ss A",
    "L": "MM/DD/YYYY",
    "l": "M/D/YYYY",
    "LL": "MMMM D, YYYY",
    "ll": "MMM D, YYYY",
    "LLL": "MMMM D, YYYY LT",
    "lll": "MMM D, YYYY LT",
    "LLLL": "dddd, MMMM D, YYYY LT",
    "llll": "ddd, MMM D, YYYY LT",
}
_PADDED = [letter * 2 for letter in "MDwWHhkms"]
_ORDINALS = [f"{token}o" for token in ("M", "Q", "D", "DDD", "d", "w", "W")]

# One of the unit, its length in seconds, and the count from which the next unit is used.
_UNITS = (
    ("a minute", 60, 45),
    ("an hour", 3600, 22),
    ("a day", 86400, 26),
    ("a month", 86400 * 365.2425 / 12, 11),
    ("a year", 86400 * 365.2425, math.inf),
)


def _week_of(time: datetime) -> datetime:
    """A week runs from Sunday, and belongs to the year of its Saturday."""
    return time + timedelta(days=6 - time.isoweekday() % 7)


# Moment.js tokens. A number's letter may be doubled to pad it, or followed by `o` for an ordinal.
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "M": lambda time: time.month,
    "Q": lambda time: (time.month + 2) // 3,
    "D": lambda time: time.day,
    "DDD": lambda time: time.timetuple().tm_yday,
    "d": lambda time: time.isoweekday() % 7,
    "e": lambda time: time.isoweekday() % 7,
    "E": lambda time: time.isoweekday(),
    "w": lambda time: (_week_of(time).timetuple().tm_yday + 6) // 7,
    "W": lambda time: time.isocalendar().week,
    "H": lambda time: time.hour,
    "h": lambda time: time.hour % 12 or 12,
    "k": lambda time: time.hour or 24,
    "m": lambda time: time.minute,
    "s": lambda time: time.second,
    "X": lambda time: int(time.timestamp()),
    "x": lambda time: int(time.timestamp() * 1000),
    "Y": lambda time: time.year,
    "gggg": lambda time: _week_of(time).year,
    "GGGG": lambda time: time.isocalendar().year,
}
_TOKENS = "|".join(sorted([*_NUMBERS, *_WORDS, *_LAYOUTS, *_PADDED, *_ORDINALS], key=len, reverse=True))
_TOKEN = re.compile(rf"\[([^\[\]]*+)\]|\\({_TOKENS}|)|({_TOKENS})")


def _format(run: Expansion, layout: str, time: datetime) -> str:
    def show(found: re.Match[str]) -> str:
        run.host.meter.tick()
        token = found[3]
        if not token:
            return found[1] or found[2] or ""
        if token in _LAYOUTS:
            return _format(run, _LAYOUTS[token], time)
        if token in _WORDS:
            return _WORDS[token](time)
        if token in _NUMBERS:
            return str(_NUMBERS[token](time))
        number = _NUMBERS[token[:-1]](time)
        return _ordinal(number) if token.endswith("o") else f"{number:02}"

    return _TOKEN.sub(show, layout or "YYYY-MM-DDTHH:mm:ssZ")


def _ordinal(number: int) -> str:
    return (
        f"{number}{'th' if number % 100 // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    )


def _now_as(layout: str) -> Definition:
    return Definition(lambda run: _format(run, layout, run.host.now()))


def _time(run: Expansion, zone: str = "") -> str:
    now = run.host.now()
    if found := _ZONE.fullmatch(zone):
        offset = int(found[1])
        minutes = offset * 60 if abs(offset) < 16 else offset
        now = now.astimezone(timezone(timedelta(minutes=minutes % (24 * 60))))
    return _format(run, "LT", now)


def _roughly(span: timedelta) -> str:
    seconds = abs(span.total_seconds())
    if seconds < 44.5:
        return "a few seconds"
    counts = ((one, int(seconds / length + 0.5), limit) for one, length, limit in _UNITS)
    one, count = next((one, count) for one, count, limit in counts if count < limit)
    return one if count <= 1 else f"{count} {one.split()[1]}s"


def _idle(run: Expansion) -> str:
    """The time since the user last spoke, not counting the newest message."""
    shown = (each for each in run.host.messages() if not each.hidden)
    if newest := next(shown, None):
        run.host.taint.add(newest.secrets)
    for each in shown:
        if each.message.role == "user":
            run.host.taint.add(each.secrets)
            return _roughly(run.host.now() - each.at)
        run.host.meter.tick()
    return "just now"


def _read_time(run: Expansion, text: str) -> datetime | None:
    for layout in (None, *(day + hour for day in _OTHER_DATES for hour in _OTHER_TIMES)):
        run.host.meter.tick()
        try:
            time = datetime.strptime(text[:64], layout) if layout else datetime.fromisoformat(text)
        except ValueError:
            continue
        return time if time.tzinfo else time.replace(tzinfo=run.host.now().tzinfo)
    return None


def _difference(run: Expansion, left: str, right: str) -> str:
    later, earlier = _read_time(run, left), _read_time(run, right)
    if later is None or earlier is None:
        return "Invalid date"
    return f"in {_roughly(later - earlier)}" if later > earlier else f"{_roughly(later - earlier)} ago"


DEFINITIONS = {
    "time": Definition(_time, 0, 1),
    "date": _now_as("LL"),
    "weekday": _now_as("dddd"),
    "isotime": _now_as("HH:mm"),
    "isodate": _now_as("YYYY-MM-DD"),
    "datetimeformat": Definition(lambda run, layout: _format(run, layout, run.host.now()), 1, 1),
    "idleduration idle_duration": Definition(_idle),
    "timediff": Definition(_difference, 2, 2),
}
