"""The text that a scan looks at, and the keys found in it."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

from .._access import NO_SECRETS, Secrets
from .._assets.preset.model import MAX_SCAN_DEPTH, LoreSettings
from .._lang import regex
from .._lang.macros import SPACE, has_macros
from ..errors import LimitError
from .books import BookSet, LoreHost, ScanEntry
from .index import ANYWHERE, ASCII_WORD, SOURCES, UNICODE_WORD, KeyMatcher, LoreIndex, needle_of, occurs

# Regex keys written for SillyTavern rely on this mark to find where a message starts.
_START = "\x01"
_INJECTED = "injected prompts"

# A message by its distance from the newest, a card field by name, or the entry whose content it is.
Source = int | str | ScanEntry
# For each needle, where it occurs and in which ways.
_Seen = dict[str, list[tuple[Source, int]]]


class Found(NamedTuple):
    key: str
    source: Source | None


class ScanText:
    """Each piece goes through the matchers once, and wakes the entries whose primary keys it holds."""

    def __init__(
        self, book_set: BookSet, settings: LoreSettings, host: LoreHost, wake: Callable[[int, int], None]
    ) -> None:
        self._settings, self._host, self._wake = settings, host, wake
        self._meter = host.meter
        self._word = UNICODE_WORD if settings.word_edges == "unicode" else ASCII_WORD
        self._unread = host.scan_messages()
        self._messages: list[str] = []
        self._fields: dict[str, str] = {}
        self._passes: list[str] = []
        # Every piece, and the secrets of those that have any.
        self._pieces: dict[Source, str] = {}
        self._secrets: dict[Source, Secrets] = {}
        # Each key that held macros, as it last came out.
        self._expanded: dict[str, tuple[str, Secrets]] = {}
        self._joined: dict[tuple[object, ...], str] = {}
        self._seen: dict[tuple[LoreIndex, bool], _Seen] = {}
        self._matchers: list[tuple[int, KeyMatcher, _Seen]] = []
        for book_number, index in enumerate(book_set.indexes):
            for matcher in index.matchers(settings.case_sensitive, host.meter):
                self._matchers.append(
                    (book_number, matcher, self._seen.setdefault((index, matcher.exact), {}))
                )
            if index.literal_matcher:
                self._matchers.append((book_number, index.literal_matcher, {}))
        self.depth = settings.depth
        self.with_lore = True
        """Whether the contents from earlier passes count."""
        depths = book_set.asked_for(lambda index: index.depths)
        depths.update([owner.book.scan_depth or 0 for owner in book_set.labelled])
        self._read_messages(max([self.depth, *depths]))
        fields = book_set.asked_for(lambda index: index.sources)
        for field in SOURCES.values():
            if field in fields:
                self._fields[field], secrets = host.field(field)
                self._read(self._fields[field], field, secrets)
        injected, secrets = host.injected()
        if injected:
            self._fields[_INJECTED] = injected
            self._read(injected, _INJECTED, secrets)

    @property
    def has_lore(self) -> bool:
        return bool(self._passes)

    def deepen(self) -> None:
        self.depth += 1
        self._read_messages(self.depth)

    def add_lore(self, contents: list[tuple[ScanEntry, str, Secrets]]) -> None:
        if joined := "\n".join([content for _, content, _ in contents]):
            self._passes.append(joined)
            self._joined.clear()
            for item, content, secrets in contents:
                self._read(content, item, secrets)

    def find(self, key: str, item: ScanEntry) -> Found | None:
        if key in item.index.whole_text_keys:
            return self._find_in_whole_text(key, item)
        sources = self._sources_of(key, item)
        return Found(key, sources[0]) if sources else None

    def has_as_written(self, key: str, item: ScanEntry) -> bool:
        """Group scoring neither expands nor trims a key."""
        return self._test(key, regex.parse(key), item, self._whole_text(item))

    def secrets_behind(self, item: ScanEntry) -> Secrets:
        """Those that the entry's keys needed. A key that is also in a public piece needed none."""
        if not (self._secrets or self._expanded):
            return NO_SECRETS
        entry = item.entry
        needed = [min(self._needs(entry.keys, item), key=len, default=self.secrets_in_view(item))]
        if entry.selective and entry.selective_logic.startswith("and"):
            others = self._needs(entry.secondary_keys, item)
            needed += others if entry.selective_logic == "and_all" else sorted(others, key=len)[:1]
        elif entry.selective:
            needed += [self._expanded[key][1] for key in entry.secondary_keys if key in self._expanded]
        return NO_SECRETS.union(*needed)

    def secrets_in_view(self, item: ScanEntry) -> Secrets:
        depth = self._depth_of(item)
        return NO_SECRETS.union(
            *(secrets for source, secrets in self._secrets.items() if self._is_in_view(source, item, depth))
        )

    def _needs(self, keys: Iterable[str], item: ScanEntry) -> list[Secrets]:
        """For each key that matches, the fewest secrets with which it does."""
        depth, found = self._depth_of(item), []
        for key in keys:
            self._meter.tick()
            if key not in item.index.whole_text_keys:
                needs = [self._secrets.get(source, NO_SECRETS) for source in self._sources_of(key, item)]
                found += [min(needs, key=len)] if needs else []
                continue
            wanted, read = self._expanded.get(key, (key.strip(SPACE), NO_SECRETS))
            test = partial(self._test, wanted, regex.parse(wanted), item)
            if wanted and test(self._whole_text(item)):
                pieces = {at: text for at, text in self._pieces.items() if self._is_in_view(at, item, depth)}
                public = [text for source, text in pieces.items() if source not in self._secrets]
                if not test(_START + f"\n{_START}".join(public)):
                    # A pattern may span several pieces.
                    alone = (at for at in self._secrets if at in pieces and test(_START + pieces[at]))
                    read |= next((self._secrets[at] for at in alone), self.secrets_in_view(item))
                found.append(read)
        return found

    def _sources_of(self, key: str, item: ScanEntry) -> list[Source]:
        exact = self._is_exact(item)
        seen = self._seen.get((item.index, exact))
        occurrences = seen and seen.get(needle_of(key, exact))
        if not (occurrences and (depth := self._depth_of(item))):
            return []
        way = self._way(item)
        return [at for at, ways in occurrences if ways & way and self._is_in_view(at, item, depth)]

    def _read_messages(self, depth: int) -> None:
        wanted = max(0, min(depth, MAX_SCAN_DEPTH) - len(self._messages))
        for speaker, text, secrets in islice(self._unread, wanted):
            line = (f"{speaker}: {text}" if self._settings.include_names else text).strip(SPACE)
            self._read(line, len(self._messages), secrets)
            self._messages.append(line)

    def _read(self, text: str, source: Source, secrets: Secrets) -> None:
        self._pieces[source] = text
        if secrets:
            self._secrets[source] = secrets
        for book_number, matcher, seen in self._matchers:
            for needle, ways in matcher.hits(text, self._meter):
                if needle in seen:
                    seen[needle].append((source, ways))
                else:
                    seen[needle] = [(source, ways)]
                    for slot in matcher.owners(needle):
                        self._wake(book_number, slot)

    def _is_in_view(self, source: Source, item: ScanEntry, depth: int) -> bool:
        if isinstance(source, int):
            return source < depth
        return source in self._fields_of(item) if isinstance(source, str) else self.with_lore

    def _find_in_whole_text(self, key: str, item: ScanEntry) -> Found | None:
        pattern, wanted = item.index.whole_text_keys[key], key.strip(SPACE)
        if pattern is None and has_macros(key):
            wanted, secrets = self._host.expand(key, item)
            wanted = wanted.strip(SPACE)
            self._expanded[key] = wanted, secrets
            pattern = regex.parse(wanted)
        if wanted and self._test(wanted, pattern, item, self._whole_text(item)):
            return Found(key, self._message_with(wanted, pattern, item))
        return None

    def _message_with(self, key: str, pattern: regex.JsRegex | None, item: ScanEntry) -> int | None:
        lines = enumerate(islice(self._messages, self._depth_of(item)))
        return next((back for back, line in lines if self._test(key, pattern, item, _START + line)), None)

    def _test(self, key: str, pattern: regex.JsRegex | None, item: ScanEntry, text: str) -> bool:
        meter = self._meter
        if pattern is not None:
            try:
                return pattern.test(text, meter)
            except LimitError as error:
                where = f"the key {key[:80]} of the lore entry {item.entry.title!r} in {item.owner.label}"
                raise LimitError(f"{where}: {error.cause}", limit=error.limit) from None
        if not self._is_exact(item):
            key, text = key.lower(), text.lower()
        return occurs(key, text, self._way(item), meter)

    def _whole_text(self, item: ScanEntry) -> str:
        depth, fields = self._depth_of(item), self._fields_of(item) if self._fields else []
        view = (min(depth, len(self._messages)), self.with_lore, *fields)
        if depth and view not in self._joined:
            pieces = [*(self._messages[:depth] or [""]), *filter(None, map(self._fields.get, fields))]
            pieces += self._passes if self.with_lore else []
            if len(self._joined) > 8:
                self._joined.clear()
            self._joined[view] = _START + f"\n{_START}".join(pieces)
        return self._joined[view] if depth else ""

    def _depth_of(self, item: ScanEntry) -> int:
        own = item.entry.scan_depth
        return (item.owner.book.scan_depth or self.depth) if own is None else own

    def _fields_of(self, item: ScanEntry) -> list[str]:
        return [*(field for flag, field in SOURCES.items() if getattr(item.entry, flag)), _INJECTED]

    def _is_exact(self, item: ScanEntry) -> bool:
        own = item.entry.case_sensitive
        return self._settings.case_sensitive if own is None else own

    def _way(self, item: ScanEntry) -> int:
        own = item.entry.match_whole_words
        return self._word if (self._settings.match_whole_words if own is None else own) else ANYWHERE
