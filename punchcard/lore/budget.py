"""The tokens that lore may take: a share of the prompt, and each book's own allowance."""

from ..assets.lore_settings import LoreSettings
from .decisions import Verdict
from .shelves import Item, Volume


class Budget:
    def __init__(self, settings: LoreSettings, prompt_tokens: int) -> None:
        share = int(settings.budget * prompt_tokens / 100 + 0.5) or 1
        self.limit = min(share, settings.budget_cap or share)
        self.overflowed = False
        self._used = 0
        self._this_pass_only = 0
        self._used_by: dict[Volume, int] = {}

    def closed_to(self, item: Item) -> Verdict | None:
        """After one entry did not fit, no later one is tried."""
        if item.entry.ignore_budget:
            return None
        own = item.volume.book.token_budget
        if own and self._used_by.get(item.volume, 0) > own:
            return Verdict("book_budget", own)
        return Verdict("budget", self.limit) if self.overflowed else None

    def charge(self, item: Item, tokens: int) -> Verdict | None:
        """Take the tokens, or say why the entry does not fit."""
        if item.volume.book.token_budget:
            self._used_by[item.volume] = self._used_by.get(item.volume, 0) + tokens
            if refusal := self.closed_to(item):
                return refusal
        self._used += tokens
        if item.entry.prevent_recursion:
            self._this_pass_only += tokens
        self.overflowed |= self._used >= self.limit and not item.entry.ignore_budget
        return self.closed_to(item)

    def end_pass(self) -> None:
        """SillyTavern carries over only the text that later passes scan."""
        self._used -= self._this_pass_only
        self._this_pass_only = 0
