"""Notes that set one value, such as a port or a preference, which a later note replaces."""

import re

from .text import word_set

_DAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_FIGURE = re.compile(rf"\b(?:v?\d+(?:[.,:/-]\d+)*(?:st|nd|rd|th| ?[ap]m)?|{_DAYS}|{_MONTHS})\b")
# What follows in brackets says where the note holds, so its figures are not the value.
_SETTING = re.compile(
    r"(?P<subject>(?:the|my|our|\w+'s)(?: [\w'-]+){1,4}?) is (?:now )?"
    r"(?P<value>(?:(?:on|at|in|due|set to) ){0,2}\w[^();]{0,40}?)\.?(?P<scope> \(.*\))?"
)
_PREFERENCE = re.compile(
    r"(?P<subject>[\w' -]{1,40}?) (?:now )?prefers? (?P<value>[\w -]{1,60}?)\.?(?P<scope> \(.*\))?"
)
_RANKED = re.compile(r" (?:over|to) ")
_OTHER_CHOICE = {
    "light": "dark",
    "long": "short",
    "spaces": "tabs",
    "imperial": "metric",
    "informal": "formal",
    "fahrenheit": "celsius",
}
_LEADS = word_set("on at in due set to the")


def read_setting(text: str) -> tuple[str, str] | None:
    """A slot and a value, as of a claim."""
    text = " ".join(text.casefold().replace("’", "'").split())
    if found := _PREFERENCE.fullmatch(text):
        subject = found["subject"].removeprefix("the ")
        return _choice(f"{subject}|prefers{found['scope'] or ''}", found["value"])
    if found := _SETTING.fullmatch(text):
        figures, shape = _FIGURE.findall(found["value"]), _FIGURE.sub(_placeholder, found["value"])
        # It must start with its figure: "is 80" sets a value, and "is closed on Monday" does not.
        if figures and next(word for word in shape.split() if word not in _LEADS)[0] == "#":
            return f"{found['subject']}|{shape}{found['scope'] or ''}", f"+{' '.join(figures)}"
    return None


def _placeholder(figure: re.Match[str]) -> str:
    """A day, a time and an amount are three things to know about one subject."""
    if figure[0].isalpha():
        return "#day" if figure[0].endswith("day") else "#month"
    return "#time" if ":" in figure[0] or figure[0].endswith("m") else "#"


def _choice(slot: str, choice: str) -> tuple[str, str]:
    """One slot holds ``tea over coffee`` and ``coffee over tea``, or ``dark mode`` and ``light mode``."""
    ranked = _RANKED.split(choice)
    options = sorted(ranked) if ranked[1:] else [_OTHER_CHOICE.get(word, word) for word in choice.split()]
    return f"{slot}|{' '.join(options)}", f"+{ranked[0]}"
