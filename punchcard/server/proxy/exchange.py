"""One completion: its session, the prompt that it sends, and its reply on the way back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import Any, TypeVar

from ... import (
    DEFAULT_PRESET,
    ConflictError,
    LimitError,
    ModelError,
    NotFoundError,
    Session,
    Turn,
    UsageError,
)
from ..calls import Caller, to_actor
from .intent import Ending, continues, speaker_asked_for, tell_apart, trailing_blank
from .matching import Matcher
from .messages import read_messages

T = TypeVar("T")

_MOST_CHOICES = 128
_CALL_SOUGHT = 50


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What a request asks of Punchcard. The assets and ``user`` count only for a new session."""

    model: str
    session: str | None
    card: str | None
    lorebook: str | None
    preset: str | None
    user: str | None
    actor: str | None
    mode: str | None
    budget: int | None
    append: bool


class Exchange:
    """The head moves only in ``finish``. Until then the client's new messages are a branch beside it."""

    def __init__(
        self,
        caller: Caller,
        choices: Choices,
        messages: Sequence[dict[str, Any]],
        parameters: dict[str, Any],
        reasoning: str | None,
    ) -> None:
        self._session = session = _find_or_start(caller, choices)
        self._runtime, self._model = caller.runtime, choices.model
        configuration = session.configuration()
        said, instructions, every_tool_use = read = read_messages(messages, configuration)
        is_open_ended = (
            bool(said) and said[-1].place == len(messages) - 1 and said[-1].place not in every_tool_use
        )
        ending = tell_apart(session, configuration, read, is_open_ended=is_open_ended)
        end = ending.chat[-1].place if ending.chat else -1
        tool_use = [every_tool_use[place] for place in sorted(every_tool_use) if place >= end]
        tip = self._tip(ending, tool_use, choices.append)
        later = {**instructions, **{each.place: each.text for each in ending.prompts}}
        options = self._options(
            choices, ending, tip, [later[place] for place in sorted(later) if place > end], bool(tool_use)
        )
        reply = session.reply(
            at=tip.id,
            budget=choices.budget,
            tools=parameters.get("tools"),
            reasoning=reasoning,
            meta=ending.meta,
            **options,
        )
        caller.metrics.tokens.observe(reply.prompt.tokens)
        self._is_stored = options["mode"] != "impersonate"
        self._replies = {0: reply}
        # What the client has already, of the start of each choice's text.
        kept = options.get("prefill", "") if options.get("keep_prefill", True) else ""
        self._known_start = configuration.display_text(kept)
        self._starts: dict[int, str] = {}
        self._answered: set[int] = set()
        self.request = reply.prompt.to_openai()
        last = self.request["messages"][-1]
        if last["role"] == "assistant":
            last |= said[-1].flags if is_open_ended else {}
        elif parameters.pop("continue_final_message", None):
            parameters.pop("add_generation_prompt", None)
        # The form of calls from before tools has no ids to store them by.
        self.request["messages"] += [
            each for each in tool_use if "function_call" in each or each.get("role") == "function"
        ]

    def screened(self, answer: dict[str, Any], member: str) -> dict[str, Any]:
        """Leaves only what the client may see. ``member`` is ``"message"``, or ``"delta"`` in a chunk."""
        for place, choice in enumerate(answer.get("choices") or ()):
            index = choice["index"] = choice["index"] if type(choice.get("index")) is int else place
            if index not in self._replies:
                if len(self._replies) == _MOST_CHOICES:
                    raise ModelError("it sent too many choices")
                self._replies[index] = self._replies[0].alternative()
            self._answered.add(index)
            with _upstreams_fault():
                shown = self._replies[index].feed_openai({"choices": [choice]}, choice=index)
            message = choice[member] = choice.get(member) or {}
            # A space that the model wrote itself is passed on, as it would be with no proxy.
            if self._starts.get(index, self._known_start) == " " == str(message.get("content"))[:1]:
                self._starts[index] = ""
            shown = self._new(index, shown)
            if shown or message.get("content"):
                message["content"] = shown
        return answer | {"model": self._model}

    def finish(self, answers: list[dict[str, Any]], member: str) -> None:
        """Store the choices as swipes, with the head at the first. What was held back joins ``answers``."""
        if not self._answered:
            raise ModelError("it sent no reply")
        endings = {
            choice["index"]: choice[member] for answer in answers for choice in answer.get("choices") or ()
        }
        heads = []
        # One reply is one write as it is, and outside a transaction its card's scripts lock nothing.
        with _upstreams_fault(), self._session.transaction() if len(self._answered) > 1 else nullcontext():
            for index in sorted(self._answered):
                reply = self._replies[index]
                is_stored = self._is_stored and not reply.is_empty
                if held := self._new(index, reply.finish() if is_stored else reply.discard()):
                    endings[index]["content"] = (endings[index].get("content") or "") + held
                heads += [self._session.head.id] if is_stored else []
            if len(heads) > 1:
                self._session.checkout(heads[0])

    def _new(self, index: int, shown: str) -> str:
        """Without the prefill, which the client wrote itself."""
        known = self._starts.get(index, self._known_start)
        if known.startswith(shown):
            self._starts[index] = known[len(shown) :]
            return ""
        self._starts[index] = ""
        return shown.removeprefix(known)

    def _tip(self, ending: Ending, tool_use: list[dict[str, Any]], only_appends: bool) -> Turn:
        """The end of the branch that reads as the client's chat does."""
        session = self._session

        def match() -> Matcher:
            called, matcher = _turn_that_called(session, tool_use), Matcher(session)
            if called is not None:
                session.checkout(called.id)
            elif only_appends:
                matcher.extend(session.head, ending.chat)
            else:
                matcher.match(ending.chat)
            if not matcher.differences:
                complete(matcher, is_matched=called is None and not only_appends)
            return matcher

        def complete(matcher: Matcher, is_matched: bool = True) -> None:
            if is_matched:
                matcher.match_pictures(ending.chat)
            if matcher.input and tool_use:
                matcher.input.add_to(session)
            _add_tool_use(session, tool_use)

        tip, matcher = self._off_the_head(None, match)
        # One write for each, as only the first rewrite of a write is prepared outside the lock.
        for difference in matcher.differences:
            tip, _ = self._off_the_head(tip, partial(matcher.rewrite, *difference))
        if matcher.differences:
            tip, _ = self._off_the_head(tip, partial(complete, matcher))
        if matcher.input and not tool_use:
            # Triage may wait for a model, which no transaction may.
            write = session.prepare_ingest(
                matcher.input.text, matcher.input.speaker, access=matcher.input.access
            )
            return self._off_the_head(tip, partial(write, None))[1]
        while not tool_use and ending.chat and _is_unseen_reply(tip):
            tip = session.turn(tip.parent or 0)
        return tip

    def _off_the_head(self, start: Turn | None, work: Callable[[], T]) -> tuple[Turn, T]:
        """One write, from ``start`` or the head. Gives the turn that it ended at, and leaves the head be."""
        session, outcomes = self._session, []

        def write() -> tuple[bytes, None]:
            with session.transaction():
                head = session.head
                if start is not None:
                    session.checkout(start.id)
                result = work()
                outcomes.append((session.head, result))
                session.checkout(head.id)
            return b"", None

        self._runtime.write_once(None, b"", write)
        return outcomes[-1]

    def _options(
        self, choices: Choices, ending: Ending, tip: Turn, instructions: list[str], uses_tools: bool
    ) -> dict[str, Any]:
        """Who answers, and how."""
        session, present = self._session, self._session.configuration(at=tip.id).present
        last = next((turn for turn in session.history(at=tip.id, newest_first=True) if not turn.hidden), None)
        actor = to_actor(choices.actor)
        if actor is None and len(present) > 1 and choices.mode != "impersonate":
            actor = (
                last.speaker
                if last and uses_tools
                else speaker_asked_for(present, instructions, ending.prefill)
            )
        reply = (
            ending.chat[-1]
            if ending.chat and ending.chat[-1].role == "assistant" and not uses_tools
            else None
        )
        goes_on = (
            reply
            and last
            and actor in (None, last.speaker)
            and not ending.prefill
            and (ending.is_moved or continues(reply, last, instructions))
        )
        mode = choices.mode or ("continue" if goes_on else "normal")
        if actor is None and present and mode == "normal":
            actor = session.next_speaker(at=tip.id) if reply else present[0]
        # Each swipe rolls its dice anew.
        options = {"actor": actor, "mode": mode, "seed": len(session.children(tip.id)) or None}
        if ending.prefill:
            return options | {"prefill": ending.prefill.text, "keep_prefill": ending.keeps_prefill}
        if mode == "continue" and reply and last:
            # SillyTavern, which is the client that asks so, puts a space between the two parts.
            is_asked = bool(instructions or ending.is_moved) and "!" <= reply.text[-1] <= "~"
            return options | {"prefill": trailing_blank(reply, last) or " " * is_asked}
        return options


def _turn_that_called(session: Session, tool_use: list[dict[str, Any]]) -> Turn | None:
    """The stored reply whose calls the client begins its results with."""
    ids = [each.get("tool_call_id") for each in tool_use if each.get("role") == "tool"][:1]
    recent = islice(session.tree.ancestors(), _CALL_SOUGHT if ids else 0)
    rounds = reversed(list(takewhile(lambda turn: turn.role != "user", recent)))
    # The oldest, as some servers give every call the same id.
    return next((turn for turn in rounds if any(call["id"] in ids for call in turn.tool_calls)), None)


def _add_tool_use(session: Session, tool_use: list[dict[str, Any]]) -> None:
    """Along the turns that are there already, as a client sends every round again."""
    for message in tool_use:
        head, id, calls = session.head, message.get("tool_call_id"), message.get("tool_calls")
        ids = [call.get("id") for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
        if message.get("role") == "tool":
            same = (
                turn
                for turn in session.children(head.id)
                if (turn.tool_call_id, turn.text) == (id, message["content"])
            )
        else:
            same = (
                turn
                for turn in (head, *session.children(head.id))
                if any(call["id"] in ids for call in turn.tool_calls)
            )
        if known := next(same, None):
            session.checkout(known.id)
        elif message.get("role") == "tool":
            session.append("tool", message["content"], tool_call_id=id)
        elif calls:
            session.append(
                "assistant",
                "",
                speaker=head.speaker if head.role in ("assistant", "tool") else None,
                tool_calls=calls,
            )


def _is_unseen_reply(turn: Turn) -> bool:
    """A reply with nothing to show, or its tools' results. A client that does not send it wants another."""
    is_blank = turn.role == "assistant" and turn.meta is not None and not (turn.display_text or "").strip()
    return turn.role == "tool" or is_blank


@contextmanager
def _upstreams_fault() -> Iterator[None]:
    try:
        yield
    except (LimitError, UsageError) as error:
        raise ModelError(f"its reply cannot be stored ({error})") from None


def _find_or_start(caller: Caller, choices: Choices) -> Session:
    id = choices.session or choices.model
    with suppress(NotFoundError):
        return caller.runtime.session(id)
    name = choices.card or choices.model.partition(":")[0]
    try:
        card = caller.assets.load("card", name)
    except NotFoundError:
        raise NotFoundError(
            f"there is no session {id[:200]!r}, and no card {name[:100]!r} to start it with; "
            "the model is a session's id, or CARD:ANYTHING for a new one, and /v1/models lists both"
        ) from None
    books = [book.strip() for book in (choices.lorebook or "").split(",") if book.strip()]
    try:
        return caller.runtime.create_session(
            card,
            id=id,
            user=choices.user or "User",
            lorebooks=caller.assets.load_each("lorebook", books),
            preset=caller.assets.load("preset", choices.preset or DEFAULT_PRESET),
        )
    except ConflictError:
        return caller.runtime.session(id)
