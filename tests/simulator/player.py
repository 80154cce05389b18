"""Takes each step twice, in Punchcard and in the model."""

import json
from datetime import datetime

import punchcard

from . import assets
from .assets import ANN, TRIGGER, load, to_json
from .checks import Failure, Witness, expect_equal, opened
from .model import (
    ACTORS,
    ALL,
    CARDS,
    NARRATOR,
    USER,
    Access,
    Item,
    Story,
    Tenant,
    Turn,
    markers_in,
    setting,
    word,
)
from .stage import Rest, wire_name

HOST = punchcard.HOST
# Consolidation quotes each of these, and they share words with each other and with the lore's keys.
_SENTENCES = (
    "My sister {} lives by the mill.",
    "I promise to bring the {} key to the mill.",
    "To be honest, I am afraid of the {} river.",
    "My secret is that I buried the {} key under the oak.",
    "Does my sister still have the {} key?",
    "I lied about the key: my sister got it from {}.",
    "I love the {} tea that my sister makes.",
)
_PADDING = " The water runs on past the hedges and the ditches, as it does on any day of the year."
_MOST_STORIES = 3


class Skip(Exception):
    """The step has nothing to act on. It is not counted."""


def sentence(marker):
    return _SENTENCES[marker // 10 % len(_SENTENCES)].format(word(marker)) + _PADDING * (marker // 10 % 3)


def chosen(candidates, pick):
    """Counted from the newest."""
    if not candidates:
        raise Skip
    return candidates[-1 - pick % len(candidates)]


def given(access):
    return access and to_json(Access.of(access))


class Table:
    """A story in the store, with its model."""

    def __init__(self, id, story, is_rest=False):
        self.id, self.story, self.is_rest = id, story, is_rest
        # By the model's key, the ids of memory entries.
        self.ids = {}


class Player:
    def __init__(self, stage, tally):
        self.stage, self.tally = stage, tally
        self.tenants = [Tenant(punchcard.DEFAULT_TENANT), Tenant("other")]
        self.tables, self.table, self.runtime_number = [], None, 0
        self.remember_key, self.tenant_entries = next(stage.names), []
        # The prompts so far, by turn and actor. A write that may change an earlier turn's empties it.
        self.prompts, self._sessions = {}, {}

    def play(self, program):
        self.stage.begin()
        try:
            for step in program:
                self._take(**step)
            for table in self.tables:
                self.table = table
                self.check()
        finally:
            self._tidy()

    def _take(self, do, **step):
        if self.table is None and do != "story":
            return
        try:
            getattr(self, do)(**step)
        except Skip:
            return
        if do != "check":
            self.tally.steps[do] += 1
            self._follow_head()
        if self.stage.errors:
            raise Failure("crash", "the log", self.stage.errors[0])

    def _tidy(self):
        for tenant, id in self.tenant_entries:
            self._runtime(tenant).memory.forget(id)
        for tenant in self.tenants:
            if tenant.stories:
                self._runtime(tenant).variables.clear()

    def _runtime(self, tenant=None):
        return self.stage.runtime(self.runtime_number).tenant((tenant or self.model.tenant).name)

    @property
    def model(self):
        return self.table.story

    @property
    def session(self):
        key = (self.runtime_number, self.table.id)
        if key not in self._sessions:
            self._sessions[key] = self._runtime().session(self.table.id)
        return self._sessions[key]

    @property
    def writer(self):
        return Rest(self.stage, self.table.id) if self.table.is_rest else self.session

    # Checking

    def _follow_head(self):
        """Learn the ids of the new turns, and see that the head is where the model has it."""
        path = self.model.head.path()
        for depth, real in zip(range(len(path) - 1, -1, -1), self.session.tree.ancestors(), strict=False):
            turn = path[depth]
            got = (real.depth, real.role, real.speaker, real.hidden, markers_in(real.display_text or ""))
            expect_equal("the path", got, (depth, turn.role, turn.speaker, turn.hidden, set(turn.said)))
            if turn.id is not None:
                return expect_equal("the path's ids", real.id, turn.id)
            turn.id = real.id

    def _witness(self, actor, turn=None):
        return Witness(self.tally, self.model.at(turn), actor)

    def _render(self, witness):
        prompt = self.session.render(actor=witness.name)
        witness.prompt(prompt)
        # Recall's ranking may shift as the index grows, and the background may have added to the sheet.
        is_quiet = all(each.at().setup["preset"] in assets.ROOMY for each in self.model.tenant.stories)
        moving = ("recall",) if is_quiet else ("recall", "facts", "recent facts", "summaries")
        labelled = zip(prompt.trace.labels, prompt.messages, strict=True)
        steady = [message for label, message in labelled if label not in moving]
        key = (self.model.head, witness.actor, is_quiet or prompt.trace.window_start)
        if key in self.prompts and witness.moment.setup["preset"] in assets.ROOMY:
            self.tally.same_prompts += 1
            expect_equal("the prompt of an earlier turn", steady, self.prompts[key])
        self.prompts[key] = steady
        return prompt

    def _glance(self, n):
        """After an undo: one actor's state and entries, and its prompt if it has had one here before."""
        earlier = [actor for turn, actor, _ in self.prompts if turn is self.model.head]
        witness = self._witness(earlier[0] if earlier else ACTORS[n % 3])
        witness.state(self.session.punchcards(actor=witness.name))
        witness.scan("memories", [each.content for each in self.session.memory.all(actor=witness.name)])
        if earlier:
            self._render(witness)

    def check(self, n=0):
        """Every output, for every actor."""
        self.tally.full_checks += 1
        session, moment = self.session, self.model.at()
        history = [(turn.id, markers_in(turn.display_text)) for turn in session.history()]
        expect_equal("the history", history, [(turn.id, set(turn.said)) for turn in moment.messages])
        for actor in ACTORS:
            witness = Witness(self.tally, moment, actor)
            prompt = self._render(witness)
            witness.everything(session, prompt)
            witness.state(prompt.punchcards)
            witness.changes(session)
            witness.entries(session, self.table.ids)
            if moment.messages and moment.sees(actor, moment.messages[-1].access):
                witness.scan("display", session.display(), moment.messages[-1].said)
            if actor == ACTORS[len(history) % len(ACTORS)]:
                witness.refusal(session)
                witness.graph(session)
                witness.messages(session)
                if self.table.is_rest:
                    witness.over_rest(self.writer)
        self._check_corrections(moment)

    def _check_corrections(self, moment):
        """No summary says again what a corrected or a forgotten one said."""
        struck = [(turn, item) for turn in moment.path for item in turn.items if item.struck]
        turns = {turn.id: turn for turn in moment.path}
        for entry in self.session.memory.by_tag("scene", actor=HOST) if struck else ():
            end = turns[entry.turn_id]
            for turn, item in struck:
                # A branch that had a longer scene already keeps its own summary of that.
                is_older = end.origin < item.order and turn in end.path()[:-1]
                if not is_older and not markers_in(entry.content).isdisjoint(item.struck):
                    raise Failure("lost correction", "summaries", f"{entry.content!r} is back")

    # Stories and runtimes

    def _seat(self, session, story, is_rest=False):
        self.table = Table(session.id, story, is_rest)
        self.tables.append(self.table)
        self.tally.stories += 1
        self.prompts.clear()

    def _assets(self, story):
        return {
            "card": [load(name) for name in story.cards],
            "lorebooks": [load(name) for name in story.first["lorebooks"]],
            "id": next(self.stage.names),
            "user": USER,
            "seed": 0,
        }

    def story(self, cards, preset, pick, n=0, books=(), remember=False, other_tenant=False, rest=False):
        """Start another story, or go back to one."""
        if len(self.tables) >= 2:
            self.table = chosen([each for each in self.tables if each is not self.table], pick)
            self.prompts.clear()
            return self._glance(n)
        key = self.remember_key if remember else None
        story = Story(self.tenants[other_tenant], assets.MODELLED, cards, books, preset, key)
        session = self._runtime(story.tenant).create_session(
            **self._assets(story), preset=load(preset), state=assets.STATE, greeting=None, remember=key
        )
        self._seat(session, story, rest and not other_tenant)

    def _make_room(self):
        if len(self.tables) >= _MOST_STORIES:
            raise Skip

    def save(self, n):
        self._make_room()
        old = self.table
        session = self._runtime().import_save(self.session.export_save(), id=next(self.stage.names))
        self._seat(session, old.story.copy(), old.is_rest)
        self.table.ids = dict(old.ids)

    def retell(self, n):
        """It takes the turns again, but no change of setup and nothing that the host anchored to them."""
        self._make_room()
        setup = self.model.at().setup
        session = self._runtime().retell(self.table.id, **self._assets(self.model))
        story = self.model.copy(lambda turn: {"items": (), "setting": None})
        story.first |= {"preset": setup["preset"], "note": setup["note"]}
        story.everywhere = []
        self._seat(session, story, self.table.is_rest)

    def chat(self, n):
        """A chat has no place for patches or the host's entries, so the copy is read, but not played on."""
        # The state rides on the messages, so a chat with none is only a new story.
        if not self.model.at().messages:
            raise Skip
        setup = self.model.at().setup
        story = self.model.copy(lambda turn: {"items": ()})
        story.remember = None
        story.turns[0].op = ("put", "vault", "a", 1)
        story.everywhere += [setting("user", None), setting("lorebooks", story.first["lorebooks"])]
        session = self._runtime().import_chat(
            self.session.export_chat(),
            **self._assets(story),
            preset=load(setup["preset"]),
            state=assets.STATE,
        )
        for actor in ACTORS:
            witness = Witness(self.tally, story.at(), actor)
            # Its replies are run on the initial state, with none of the host's ops on hidden nodes.
            for sources in witness.known.values():
                sources |= {"state"} if sources & {"own", "change"} else set()
            # So it may read what it wrote itself, even once its message's condition has failed.
            for turn in witness.moment.messages:
                for *_, marker in turn.commands if turn.speaker == actor else ():
                    witness.known.setdefault(marker, set()).add("state")
            prompt = session.render(actor=witness.name)
            witness.scan("prompt", prompt.messages)
            witness.everything(session, prompt)

    def close(self, n):
        self.session.close()
        self.prompts.clear()

    def switch(self, n):
        self.runtime_number = 1 - self.runtime_number

    def reopen(self, n):
        self.stage.reopen()
        self._sessions.clear()
        self._glance(n)

    # Messages

    def _compose(self, n, speaker, access, command=None, note=None, event=None, think=False, trigger=False):
        """A message's text, and its fields in the model."""
        marker, elements = n * 10, []
        text = f"<think>I keep {word(marker + 1)} to myself.</think>" * think + sentence(marker)
        text += f" It smells of {TRIGGER}." * trigger
        self.model.tenant.triggers |= {marker} if trigger else set()
        narrowed = {"private": Access.of(speaker), "shared": Access.of(f"{speaker}+{USER}")}
        if command:
            box, key = command
            text += (
                f" <UpdateVariable>_.insert('house.{box}', '{key}', '{word(marker + 2)}');</UpdateVariable>"
            )
        if note:
            attribute = 'replaces="his job"' if note == "replaces" else f'scope="{note}"'
            text += f' <Remember about="{USER}" {attribute}>{USER} works at {word(marker + 3)}.</Remember>'
            elements.append(Item("memory", marker + 3, (marker + 3,), access & narrowed.get(note, ALL)))
        if event:
            text += f' <Event participants="{USER}" scope="{event}">The {word(marker + 4)} key fell.</Event>'
            elements.append(Item("event", marker + 4, (marker + 4,), access & narrowed.get(event, ALL)))
        commands = ((*command, marker + 2),) if command else ()
        return text, {
            "said": (marker,),
            "thought": (marker + 1,) * think,
            "has_trigger": trigger,
            "commands": commands,
            "elements": (*elements,),
        }

    def _audience(self, speaker, access):
        return Access.of(access) if access else self.model.at().scene(speaker)

    def _learn_ids(self, elements):
        for key in (item.key for item in elements if item.kind == "memory"):
            found = [each.id for each in self.session.memory.all(actor=HOST) if word(key) in each.content]
            expect_equal("the count of a reply's notes", len(found), 1)
            self.table.ids[key] = found[0]

    def _add(self, role, speaker, access, fields, **more):
        self.model.add(role=role, speaker=speaker, access=access, **fields, **more)
        self._learn_ids(fields["elements"])

    def _effects(self, witness):
        """A global variable never rolls back, and may hold what all in its story knew."""
        copied = witness.moment.copied_by(witness.actor)
        if any("global" in book.copies for book in witness.moment.books):
            self.model.tenant.global_variables |= {marker for marker, access in copied if access == ALL}
        if any("global" in book.copies or book.holds.get(20) for book in witness.moment.books):
            self.prompts.clear()
        return copied

    def say(self, n, speaker, access=None, hidden=False, **elements):
        role = {USER: "user", NARRATOR: "system"}.get(speaker, "assistant")
        audience = self._audience(speaker, access)
        text, fields = self._compose(n, speaker, audience, **elements)
        self.writer.append(role, text, speaker=speaker, access=given(access), hidden=hidden)
        if hidden:
            fields["elements"] = tuple(item for item in fields["elements"] if item.kind != "memory")
        self._add(role, speaker, audience, fields, hidden=hidden)

    def answer(self, n, actor, access=None, **elements):
        witness, audience = self._witness(actor), self._audience(actor, access)
        if self.table.is_rest:
            body = {"actor": wire_name(witness.name), "trace": True, "provider": "anthropic"}
            rendered = json.loads(self.writer.call("POST", "render", body))
            receipt = rendered.pop("receipt")
            witness.scan("trace", rendered.pop("trace"))
            witness.scan("prompt", rendered)
            witness.scan("receipt", opened(receipt))
        else:
            receipt = self._render(witness).receipt
        text, fields = self._compose(n, actor, audience, **elements)
        self.writer.append("assistant", text, access=given(access), prompt=receipt)
        self._add("assistant", actor, audience, fields, copied=self._effects(witness))

    def stream(self, n, actor, mode, access=None, **elements):
        moment, at, old = self.model.at(), self.model.head, None
        if mode == "impersonate":
            actor, elements = USER, {}
        elif mode == "regenerate":
            old = chosen([turn for turn in moment.messages if not turn.hidden], 0)
            if old.role != "assistant":
                raise Skip
            at = old.parent
        elif mode == "continue":
            old, access = chosen(moment.history(actor), 0), None
            if old.tool:
                raise Skip
            elements = {**elements, "think": False} if old.speaker in CARDS else {}
        audience = old.access if old and not access else self._audience(actor, access)
        speaker = old.speaker if mode == "continue" else actor
        text, fields = self._compose(n, speaker, audience, **elements)
        witness = self._witness(actor, at)
        shown = self._play_reply(witness, " " * (mode == "continue") + text, mode, given(access), 3 + n % 40)
        expect_equal("what was streamed", markers_in(shown), {n * 10})
        if mode == "continue":
            joined = {name: getattr(old, name) + fields[name] for name in ("said", "commands", "elements")}
            self._rewrite(old, {**joined, "copied": old.copied + self._effects(witness)})
            # A later note may replace this one at once, and then nothing lists its id.
            if not any(turn.elements for turn in moment.path[moment.path.index(old) + 1 :]):
                self._learn_ids(fields["elements"])
        elif mode != "abandon":
            self.model.head = at
            role = "user" if mode == "impersonate" else "assistant"
            self._add(role, actor, audience, fields, copied=self._effects(witness))

    def _play_reply(self, witness, text, mode, access, size):
        if self.table.is_rest and mode != "abandon":
            self.stage.upstream.script.append(text)
            body = {"actor": witness.name, "mode": mode, "access": access}
            lines = self.writer.call("POST", "reply", body).splitlines()
            witness.scan("upstream", self.stage.upstream.requests.pop())
            events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
            return "".join(event["text"] for event in events[:-1])
        with self.session.reply(
            actor=witness.name, mode=mode.replace("abandon", "normal"), access=access
        ) as reply:
            witness.prompt(reply.prompt)
            shown = "".join(reply.feed(text[at : at + size]) for at in range(0, len(text), size))
            return shown + (reply.discard() if mode == "abandon" else reply.finish())

    def tool(self, n, speaker, access=None):
        audience, marker = self._audience(speaker, access), n * 10
        function = {"name": "look", "arguments": json.dumps({"at": word(marker + 1)})}
        calls = [{"id": f"call{n}", "type": "function", "function": function}]
        self.writer.append(
            "assistant", sentence(marker), speaker=speaker, access=given(access), tool_calls=calls
        )
        self.writer.append("tool", sentence(marker + 2), tool_call_id=f"call{n}")
        self.model.add(role="assistant", speaker=speaker, access=audience, said=(marker,), tool=(marker + 1,))
        self.model.add(role="tool", speaker=speaker, access=audience, tool=(marker + 2,))

    def proxy(self, n, actor, how, stream=False, **elements):
        """A chat client sends the messages that it was shown."""
        if self.model.tenant.name != punchcard.DEFAULT_TENANT:
            raise Skip
        turns = [turn for turn in self.model.at().messages if turn.role != "system" and not turn.hidden]
        chat = [{"role": turn.role, "content": self.session.turn(turn.id).display_text} for turn in turns]
        if how != "send" and [turn.role for turn in turns[-2:]] != ["user", "assistant"]:
            raise Skip
        if how == "regenerate":
            chat.pop()
            self.model.head = turns[-1].parent
        else:
            if how == "reword":
                # In words that no branch has, or the proxy would go back to that one.
                chat[-1]["content"] = f"Well, {n}. {chat[-1]['content']}"
                self._rewrite(turns[-1], {})
            chat.append({"role": "user", "content": sentence(n * 10 + 5)})
            self.model.add(role="user", speaker=USER, access=self._audience(USER, None), said=(n * 10 + 5,))
        witness, audience = self._witness(actor), self._audience(actor, None)
        text, fields = self._compose(n, actor, audience, **elements)
        self.stage.upstream.script.append(text)
        body = {"model": self.table.id, "messages": chat, "stream": stream}
        answer = self.stage.request("POST", "chat/completions", body, headers={"X-Punchcard-Actor": actor})
        witness.scan("upstream", self.stage.upstream.requests.pop())
        chunks = (
            [line[5:] for line in answer.splitlines() if line.startswith("data: {")] if stream else [answer]
        )
        choices = [choice for chunk in chunks for choice in json.loads(chunk)["choices"]]
        shown = "".join(choice["delta" if stream else "message"].get("content") or "" for choice in choices)
        expect_equal("the proxy's answer", markers_in(shown), {n * 10})
        self._add("assistant", actor, audience, fields, copied=self._effects(witness))

    # The state and the setup

    def apply(self, n, op, name=None, box=None, key=None, access=None):
        moment, path = self.model.at(), f"/house/{box}"
        if op in ("lock_and_take", "copy") and key not in moment.boxes[box]:
            raise Skip
        if op == "trust":
            value = 99 - moment.trust[name]
            ops, modelled = [{"op": "replace", "path": f"/trust/{name}", "value": value}], (op, name, value)
        elif op == "put":
            ops, modelled = (
                [{"op": "add", "path": f"{path}/{key}", "value": word(n * 10)}],
                (op, box, key, n * 10),
            )
        elif op == "copy":
            ops, modelled = (
                [{"op": "copy", "from": f"{path}/{key}", "path": f"/c{n}"}],
                (op, box, key, f"c{n}"),
            )
        elif op == "rebuild":
            empty = {"op": "add", "path": "/house", "value": {"hall": {}, "vault": {}}}
            ops, modelled = [{"op": "remove", "path": "/house"}, empty], (op,)
        else:
            ops = [{"op": "add", "path": f"{path}/$meta/access", "value": given(access)}]
            ops += [{"op": "remove", "path": f"{path}/{key}"}] * (op == "lock_and_take")
            modelled = ("lock", box, Access.of(access), key if op == "lock_and_take" else None)
        self.writer.apply(ops, force=op.startswith("lock"))
        self.model.add(op=modelled)
        if op == "trust":
            self._witness(name).scan("access log", self.session.memory.access_log(actor=name))

    def patch(self, n, what, access=None):
        marker = n * 10
        entry = {"constant": True, "content": f"The diary names {word(marker)}."}
        if what == "scenario":
            patch, modelled = {"character.scenario": f"Dawn at {word(marker)}."}, (what, marker, ALL)
        elif what == "new":
            patch = {f"lore.e{n}": {**entry, "access": given(access or "all")}}
            modelled = (f"e{n}", marker, Access.of(access or "all"))
        elif "plain" not in self.model.at().setup["lorebooks"]:
            raise Skip
        else:
            patch = {"lore.diary": entry} if what == "whole" else {"lore.diary.content": entry["content"]}
            patch |= {"lore.diary.extensions": {"colour": "red"}} if what == "extensions" else {}
            modelled = ("diary", marker, ANN)
        self.writer.patch(patch)
        self.model.add(patch=modelled)

    def presence(self, n, name):
        is_away = name in self.model.at().absent
        (self.writer.enter if is_away else self.writer.leave)(name)
        self.model.add(presence=(name, not is_away))

    def configure(self, n, what, value=(), everywhere=False):
        if what in ("note", "user"):
            value, text = n * 10, f"Fond of {word(n * 10)}."
            real = text if what == "note" else {"name": USER, "description": text}
        else:
            real = load(value) if what == "preset" else [load(name) for name in value]
        self.session.configure(**{what: real}, everywhere=everywhere)
        if everywhere:
            self.model.everywhere.append(setting(what, value))
            self.prompts.clear()
        else:
            self.model.add(setting=setting(what, value))

    def overreach(self, n, what):
        """What is past a limit is refused, and leaves nothing behind."""
        ops = [{"op": "add", "path": "/x", "value": {"s": f"{word(n * 10)} {'a' * 10_000}"}}]
        ops += [{"op": "copy", "from": "/x", "path": f"/x/{key}"} for key in "abcd"]
        try:
            if what == "doubling":
                self.session.apply(ops)
            else:
                self.session.append(
                    "user", sentence(n * 10), at=datetime.fromisoformat("0001-01-01T00:00+05:00")
                )
        except punchcard.PunchcardError:
            return
        raise Failure("mismatch", "the limits", f"{what} was not refused")

    # Memory

    def _anchor(self, item, everywhere=False):
        self.model.anchor(item, everywhere)
        self.prompts.clear()

    def remember(self, n, access=None, pinned=False, everywhere=False):
        marker = n * 10
        entry = self.writer.memory.add(
            f"The {word(marker)} key opens door {n}.",
            access=given(access),
            pinned=pinned,
            everywhere=everywhere,
        )
        self.table.ids[marker] = entry.id
        self._anchor(Item("memory", marker, (marker,), Access.of(access or "all")), everywhere)

    def event(self, n, access=None):
        marker = n * 10
        self.writer.events.add(f"My sister lost the {word(marker)} key.", access=given(access))
        self._anchor(Item("event", marker, (marker,), self._audience(None, access)))

    def tenant_memory(self, n, access=None):
        entry = self._runtime().memory.add(
            f"The {word(n * 10)} key is old.", access=given(access), pinned=n % 2 == 0
        )
        self.tenant_entries.append((self.model.tenant, entry.id))
        self.model.tenant.entries.append((n * 10, Access.of(access or "all")))
        self.prompts.clear()

    def _item(self, pick, *kinds):
        items = [each for each in self.model.at().items.values() if each.kind in kinds and each.markers]
        item = chosen([each for each in items if each.kind == "event" or each.key in self.table.ids], pick)
        if item.kind == "memory":
            return item, self.table.ids[item.key]
        # An edit gives a reply's event a new id.
        found = self.session.events.where(actor=HOST, text=word(item.key))
        expect_equal("the count of an event", len(found), 1)
        return item, found[0].id

    def _revise(self, item, everywhere, **fields):
        """A note's version lasts as long as the note, unless it is for every branch."""
        is_note = item.key in self.model.at().notes and not everywhere
        keeps_text = "markers" not in fields
        is_guarded = bool(fields)
        fields = {"markers": item.markers, "access": item.access, "keeps_text": keeps_text, **fields}
        version = Item(item.kind, item.key, note=item.key if is_note else None, **fields)
        if version.markers:
            self.model.update(version, everywhere, is_guarded)
            self.prompts.clear()
        else:
            self._anchor(version, everywhere)

    def update(self, n, pick, what, access=None, everywhere=False):
        item, id = self._item(pick, "memory")
        real, modelled = {
            "content": (f"The {word(n * 10)} key opens door {n}.", {"markers": (n * 10,)}),
            "importance": (0.9, {}),
            "pinned": (True, {}),
            "access": (given(access), {"access": item.access & Access.of(access or "all")}),
        }[what]
        if what == "access":
            real = to_json(modelled["access"])
        self.writer.memory.update(id, actor=HOST, everywhere=everywhere, **{what: real})
        self._revise(item, everywhere, **modelled)

    def forget(self, n, pick, everywhere=False):
        item, id = self._item(pick, "memory", "event")
        if item.kind == "event":
            self.writer.events.forget(id, actor=HOST)
        else:
            self.writer.memory.forget(id, actor=HOST, everywhere=everywhere)
        self._revise(item, everywhere and item.kind == "memory", markers=())

    def search(self, n, actor):
        hits = self.session.memory.search(f"sister key {word(n * 10)}", actor=actor, log=True)
        self._witness(actor).scan("search", [hit.content for hit in hits])
        self._anchor(Item("query", n * 10, (n * 10,), Access.of(actor)))

    def consolidate(self, n):
        self.session.consolidate()
        self.prompts.clear()

    def correct(self, n, pick, what, tag):
        """Change an entry that consolidation wrote. Its markers tell the model who may know it."""
        self.consolidate(n)
        memory, moment = self.session.memory, self.model.at()
        sources = {marker: turn.access for turn in moment.messages for marker in turn.said}
        entries = [
            each for each in memory.by_tag(tag, actor=HOST) if markers_in(each.content) & sources.keys()
        ]
        if not entries:
            return
        entry = chosen(sorted(entries, key=lambda each: (each.turn_id, each.content)), pick)
        held, access = markers_in(entry.content) & sources.keys(), ALL
        for marker in held:
            access &= sources[marker]
        if what == "importance":
            return memory.update(entry.id, actor=HOST, importance=0.9)
        if what == "forget":
            memory.forget(entry.id, actor=HOST)
        else:
            memory.update(entry.id, f"In truth it was {word(n * 10)}.", actor=HOST)
            self._anchor(Item("correction", n * 10, (n * 10,), access))
        if tag == "scene":
            self._anchor(Item("struck", n * 10 + 1, (), ALL, struck=(*held,)))

    # Undoing

    def _rewrite(self, turn, fields, *, is_typo=False):
        self.model.rewrite(turn, fields)
        if not is_typo:
            # A scene that now says something else may be summed up anew.
            for each in self.model.head.path():
                if each.id is None:
                    each.items = tuple(item for item in each.items if item.kind != "struck")

    def swipe(self, n):
        reply = chosen([turn for turn in self.model.at().messages if turn.role == "assistant"], 0)
        self.writer.swipe()
        self.model.head = reply.parent
        self._glance(n)

    def checkout(self, n, pick):
        self.model.head = chosen(self.model.turns[:-1], pick)
        self.writer.checkout(self.model.head.id)
        self._glance(n)

    def edit(self, n, pick, how):
        turn = chosen([each for each in self.model.at().messages if each.said], pick)
        text, fields = sentence(n * 10), {"said": (n * 10,), "has_trigger": False}
        if how == "typo":
            text, fields = self.session.turn(turn.id).display_text + ".", {}
        elif how == "anew":
            fields |= {"thought": (), "commands": (), "elements": ()}
        self.writer.edit(turn.id, text, keep_updates=how != "anew")
        self._rewrite(turn, fields, is_typo=how == "typo")
        if how == "typo" and any(item.kind == "struck" for item in self.model.at().items.values()):
            self.consolidate(n)
            self._follow_head()
            self._check_corrections(self.model.at())
        self._glance(n)

    def delete(self, n, pick):
        turn = chosen(self.model.head.path()[1:], pick)
        path, op = self.model.head.path(), None
        if turn.op and turn.op[0] in ("lock", "guard"):
            op = ("guard", turn.op[1], self.model.at(turn).locks[turn.op[1]])
        self.writer.delete(turn.id)
        # A turn that holds only the access stands in its place, if a later one wrote under that.
        is_guarded = turn.role is None and self.session.head.depth == len(path) - 1
        if op and not is_guarded and self.model.at(turn.parent).locks[op[1]] == ALL != op[2]:
            later = [each.op or () for each in path[path.index(turn) + 1 :]]
            if any(each[:2] == ("put", op[1]) for each in later):
                raise Failure("leak", "the state", f"{op[1]} lost its access")
        self._rewrite(turn, vars(Turn(turn.parent, op=op)) if is_guarded else None)
        self._glance(n)

    # Erasing

    def erase(self, n, pick):
        """Of any branch."""
        story, session = self.model, self.session
        turn = chosen([each for each in story.turns if each.said], pick)
        self.writer.erase(turn.id)
        versions = [each for each in story.turns if each.origin == turn.origin]
        # An edit that shares no marker with it may still share a phrase, and so go too.
        own = turn.markers - {*turn.tool}
        gone = [each for each in versions if each.markers & own or not session.turn(each.id).role]
        gone += [each for each in story.turns if turn.tool and each.tool == (turn.tool[0] + 1,)]
        # One that stays loses the call that it took from the erased message.
        for each in versions:
            each.tool = each.tool if each in gone else ()
        notes = {item.key for each in gone for item in each.elements}
        markers = story.erase(gone)
        # The host's own rewording of a note for every branch may stay or go.
        self.table.ids = {key: id for key, id in self.table.ids.items() if key not in notes}
        self._check_erased(n, markers)

    def erase_entry(self, n, pick):
        item, id = self._item(pick, "memory")
        self.writer.memory.forget(id, actor=HOST, erase=True)
        markers = set()
        for turn in self.model.turns:
            markers |= {marker for each in turn.items if each.key == item.key for marker in each.markers}
            turn.items = tuple(each for each in turn.items if each.key != item.key)
        self._anchor(Item("memory", item.key, (), ALL), everywhere=True)
        # The reply that wrote a note stays.
        self._check_erased(n, markers - {marker for turn in self.model.turns for marker in turn.markers})

    def _check_erased(self, n, markers):
        self.prompts.clear()
        save = self.session.export_save().decode()
        if left := markers & markers_in(save):
            at = save.lower().index(word(min(left)).lower())
            raise Failure("wrong undo", "the save", repr(save[max(at - 200, 0) : at + 40]))
        self._glance(n)

    def erase_tenant(self, n):
        """The other one. This story's final check shows that it lost nothing."""
        table, other = self.table, self.tenants[1]
        if self.model.tenant is other:
            raise Skip
        for each in [each for each in self.tables if each.story.tenant is other]:
            self.table = each
            self.check()
            self.tables.remove(each)
        self.table, self.tenants[1], runtime = table, Tenant(other.name), self._runtime(other)
        self.tenant_entries = [each for each in self.tenant_entries if each[0] is not other]
        runtime.erase()
        expect_equal("an erased tenant", [*runtime.sessions(), *runtime.memory.all(), *runtime.variables], [])
