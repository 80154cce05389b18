"""The pool of workers, and one render's or one write's use of one."""

import gc
import hashlib
import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from random import Random
from time import thread_time
from typing import Any
from urllib.parse import unquote

from .._base.cache import SCRIPTS, SMALL, Cache, cached_property
from .._base.meter import Meter
from .._lang.js import addresses, as_function_body
from ..errors import UsageError
from ..limits import Limits
from . import worker

ScriptImports = Mapping[str, str | os.PathLike[str]]
# By the first word of a script's question. Each may raise ``ScriptFailure``, which the script gets.
Answers = Mapping[str, Callable[..., object]]

_HERE = Path(__file__).parent
_MOST_IDLE = 8
# Scripts leave this share of the time to the rest of the work, and one takes at most half of their own.
_RESERVE = 0.25
_LEAST_SECONDS = 0.005
_OUT_OF_TIME = "it ran out of time (limit: render_seconds)"
_ENDINGS = {
    worker.OUT_OF_TIME: _OUT_OF_TIME,
    worker.OUT_OF_MEMORY: "it ran out of memory (limit: script_bytes)",
}


class ScriptFailure(Exception):
    """Never reaches the host: the script is left out, and this is the reason in the warning."""


class ScriptEngine:
    """Starts nothing until a script runs. Safe across threads."""

    def __init__(self, limits: Limits, *, enabled: bool = True, imports: ScriptImports | None = None) -> None:
        if not isinstance(enabled, bool):
            raise UsageError("scripts: give True or False")
        if imports is not None and not isinstance(imports, Mapping):
            raise UsageError("script_imports: give a mapping of URLs to files")
        self.limits, self._enabled = limits, enabled
        self._imports = {_address(url): _read_import(url, file) for url, file in (imports or {}).items()}
        self._uses: Cache[object, bool] = Cache(SCRIPTS)
        self.told_of_obstacle: Cache[object, bool] = Cache(SMALL)
        self._idle: list[_Worker] = []
        self._is_closed = False
        self._lock = threading.Lock()

    @cached_property
    def obstacle(self) -> str:
        """Why no script can run; empty if they can."""
        if not self._enabled:
            return "scripts are turned off"
        if find_spec("quickjs") is None or find_spec("_quickjs") is None:
            return str(UsageError.missing_extra("scripts", "running it"))
        if not (_HERE / "libraries" / "digest").is_file():
            return (
                "Punchcard was built without its JavaScript libraries: "
                "run pip install '.[scripts]' in its folder again, where npm's registry can be reached"
            )
        return ""

    def module(self, url: str) -> str | None:
        """The file that the host gave for a URL, ready to run."""
        source = self._imports.get(_address(url))
        return None if source is None else as_function_body(source)

    def using(self, scripts: Sequence[tuple[str, str]], *words: str) -> list[tuple[str, str]]:
        """The scripts that hold one of the words, or import a file that does. The others only draw a page."""
        return [
            (name, source)
            for name, source in scripts
            if self._uses.fetch((source, words), partial(self._holds, source, words), len(source) + 200)
        ]

    def _holds(self, source: str, words: Sequence[str]) -> bool:
        found, pending = {"": source}, [source]
        while pending:
            for address in map(_address, addresses(pending.pop())):
                if address in self._imports and address not in found:
                    found[address] = self._imports[address]
                    pending.append(found[address])
        return any(word in text for text in found.values() for word in words)

    def take(self) -> "_Worker":
        with self._lock:
            while self._idle:
                idle = self._idle.pop()
                # After a fork, the parent's workers are still the parent's.
                if idle.owner == os.getpid() and idle.is_alive():
                    return idle
        return _Worker(int(self.limits.script_bytes))

    def give_back(self, used: "_Worker") -> None:
        with self._lock:
            if not self._is_closed and len(self._idle) < _MOST_IDLE:
                self._idle.append(used)
                return
        used.end()

    def close(self) -> None:
        with self._lock:
            idle, self._idle, self._is_closed = self._idle, [], True
        for each in idle:
            if each.owner == os.getpid():
                each.end()


def _address(url: object) -> str:
    return unquote(str(url).partition("#")[0].partition("?")[0])


def _read_import(url: object, file: str | os.PathLike[str]) -> str:
    try:
        return Path(file).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"script_imports: the file for {url} cannot be read: {error!s:.200}") from None


class _Worker:
    def __init__(self, heap: int) -> None:
        spec = find_spec("_quickjs")
        assert spec is not None and spec.origin is not None
        self.owner = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-P", worker.__file__, os.path.dirname(spec.origin), str(heap)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A date reads the same on every machine.
            env={**os.environ, "TZ": "UTC0"},
            # Ctrl-C is for the host. A worker ends when its input does.
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._in, self._out = self._process.stdin, self._process.stdout

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, line: str) -> None:
        # If the worker has ended, reading says why.
        with suppress(OSError):
            self._in.write(line.encode() + b"\n")
            self._in.flush()

    def receive(self) -> tuple[str, str]:
        line = self._out.readline()
        if not line.endswith(b"\n"):
            code = self._process.wait()
            raise ScriptFailure(_ENDINGS.get(code, f"the script engine ended with status {code}"))
        verb, _, rest = line.decode(errors="replace").partition(" ")
        return verb, rest

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._out.close()
        with suppress(OSError):
            self._in.close()


class _Answering:
    """Answering a script takes this thread's time, which the worker cannot count."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, thread_time() + seconds
        self._collections: int | None = _full_collections()

    def check(self) -> None:
        if thread_time() <= self._deadline:
            return
        if self._collections in (None, _full_collections()):
            raise ScriptFailure(_OUT_OF_TIME)
        # Collecting a large host's garbage can alone take that long, so the clock starts again, once.
        self._deadline, self._collections = thread_time() + self._seconds, None


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


class ScriptSession:
    """The scripts of one render or write share their globals, until ``close`` or until one runs away.

    ``story`` has ``user``, ``char``, ``now`` in milliseconds and, in a render, ``mode``. ``on_open``
    is given ``close`` whenever the session takes a worker.
    """

    def __init__(
        self,
        engine: ScriptEngine,
        tenant: str,
        story: Mapping[str, object],
        answers: Answers,
        meter: Callable[[], Meter],
        on_open: Callable[[Callable[[], None]], object] | None = None,
    ) -> None:
        self._engine, self._story, self._meter, self._on_open = engine, story, meter, on_open
        self.ran_away = self._is_spent = False
        self._answers: Answers = {**answers, "module": engine.module}
        self._realm = hashlib.sha256(ascii(tenant).encode()).hexdigest()
        self._worker: _Worker | None = None
        # What scripts logged, and each card script that threw, with its error. The caller empties them.
        self.logged: list[str] = []
        self.failures: list[tuple[str, str]] = []

    @property
    def is_open(self) -> bool:
        return self._worker is not None

    def call(
        self,
        name: str,
        dice: Random | None = None,
        /,
        fetch: Callable[..., str] | None = None,
        **given: object,
    ) -> Any:
        """Run one of the functions in ``calls.js``. ``fetch`` answers ``getwi``, and may call this again."""
        if self._engine.obstacle:
            raise ScriptFailure(self._engine.obstacle)
        seconds = 0 if self._is_spent else self._spare_seconds() / 2
        if seconds < _LEAST_SECONDS:
            # The meter is not asked again, as it raises once the reserve is gone too.
            self._is_spent = True
            raise ScriptFailure("other scripts left it no time (limit: render_seconds)")
        request = {"call": name, **given}
        if dice is not None:
            request["dice"] = [dice.getrandbits(31) | 1 for _ in range(4)]
        if self._worker is None:
            request["story"] = self._story
            self._open()
        used, floor = self._worker, self._spare_seconds() - seconds
        try:
            result = self._exchange(request, floor)
            while "fetch" in result:
                text = fetch(*result["fetch"]) if fetch else ""
                if self._worker is not used:
                    raise ScriptFailure("an entry that it asked for ran away")
                result = self._exchange({"call": "fetched", "text": text}, floor)
        except BaseException:
            if self._worker is not None:
                self._worker.end()
                self._worker, self.ran_away = None, True
            raise
        if "error" in result:
            raise ScriptFailure(result["error"])
        return result.get("value")

    def start(self, scripts: Sequence[tuple[str, str]], dice: Callable[[], Random]) -> Any:
        """Run a card's scripts, each a name and a source, and give what they registered."""
        started, pending = list[tuple[str, str]](), deque(scripts)
        while pending:
            name, source = pending.popleft()
            try:
                self.call("start", dice(), name=name, code=as_function_body(source))
                started.append((name, source))
            except ScriptFailure as failure:
                self.failures.append((name, str(failure)))
                # What the earlier ones registered may have gone with the worker.
                while started and not self.is_open:
                    pending.appendleft(started.pop())
        with suppress(ScriptFailure):
            if self.is_open:
                return self.call("registered")
        return {"schema": False, "events": []}

    def close(self) -> None:
        used, self._worker = self._worker, None
        if used is not None:
            used.send("close")
            self._engine.give_back(used)

    def _open(self) -> None:
        if self._on_open:
            self._on_open(self.close)
        try:
            self._worker = self._engine.take()
        except OSError as error:
            raise ScriptFailure(f"the script engine could not start: {error}") from None
        self._worker.send(f"open {self._realm}")

    def _spare_seconds(self) -> float:
        return self._meter().seconds_left() - _RESERVE * self._engine.limits.render_seconds

    def _exchange(self, request: object, floor: float) -> Any:
        """``floor`` is the spare time at which the script has used its share."""
        used, meter = self._worker, self._meter()
        assert used is not None
        seconds, started = self._spare_seconds() - floor, thread_time()
        if seconds <= 0:
            raise ScriptFailure(_OUT_OF_TIME)
        used.send(f"call {seconds} {json.dumps(request)}")
        try:
            answering = _Answering(seconds / 2)
            verb, rest = used.receive()
            while verb == "ask":
                answering.check()
                used.send(json.dumps(self._answer(rest)))
                verb, rest = used.receive()
        except ScriptFailure:
            meter.spend(max(0, seconds - (thread_time() - started)))
            raise
        took, _, text = rest.partition(" ")
        meter.spend(min(float(took), seconds))
        try:
            result = json.loads(text)
        except RecursionError:
            raise ScriptFailure("its result is nested too deeply") from None
        self.logged += result["logged"]
        self.failures += map(tuple, result["failures"])
        return result

    def _answer(self, question: str) -> dict[str, object]:
        try:
            word, *arguments = json.loads(question)
            if word not in self._answers:
                raise ScriptFailure("this function has no effect here")
            return {"value": self._answers[word](*arguments)}
        except (ScriptFailure, RecursionError, TypeError, ValueError) as error:
            # The arguments are the script's own, and may be anything.
            return {"error": str(error) or type(error).__name__}
