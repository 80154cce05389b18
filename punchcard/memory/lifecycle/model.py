"""A language model behind an OpenAI-compatible endpoint."""

import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from ...errors import PunchcardError
from ...limits import MB, Limits
from ...meter import Meter
from ...sandbox import MessagePart, Sandbox, Source
from .llm import LLM

Reply = TypeVar("Reply", bound=BaseModel)

_REPLY_BYTES = MB
_REPLY_TOKENS = 600
_POLL_SECONDS = 0.05
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 20.0
_REASONING = re.compile(r"^.*</think(?:ing)?>", re.DOTALL)


class ModelFailure(Exception):
    """Always caught: the rules' result stands. The message holds no story text and no key."""

    def __init__(self, cause: str, *, answered: bool = False, retry: bool = True, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.answered, self.retry, self.wait = answered, retry, wait


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class Model:
    """Renders a prompt from ``templates/llm/``, and returns the reply once it has passed a schema."""

    def __init__(self, llm: LLM, load: Callable[[str], Source | None], limits: Limits) -> None:
        self._llm = llm
        self._load = load
        self._limits = limits
        self._sandbox = Sandbox(load, limits)
        self._closing = Event()
        self._lock = Lock()
        self._client: Any = None
        self._create: Any = None
        self._takes_schema = True

    def ask(self, task: str, schema: type[Reply], **names: object) -> Reply:
        messages = self._messages(task, names)
        attempt = 0
        while not self._closing.is_set():
            try:
                return _parse(self._complete(messages, schema, attempt), schema)
            except ModelFailure as failure:
                if not failure.retry or attempt == self._llm.retries:
                    raise
                backoff = 0 if failure.answered else _FIRST_WAIT * 2**attempt
                self._closing.wait(min(max(failure.wait, backoff), _LONGEST_WAIT))
            attempt += 1
        raise ModelFailure("the runtime is closing")

    def close(self) -> None:
        self._closing.set()
        with self._lock:
            if self._client is not None:
                self._client.close()

    def _messages(self, task: str, names: Mapping[str, object]) -> list[dict[str, str]]:
        try:
            source = self._load(f"llm/{task}.j2")
            if source is None:
                raise ModelFailure(f"the template llm/{task}.j2 is missing")
            parts = self._sandbox.render(source, names, Meter(self._limits))
        except PunchcardError as error:
            raise ModelFailure(str(error)) from error
        return [
            {"role": part.role, "content": _inert(part.text)}
            for part in parts
            if isinstance(part, MessagePart)
        ]

    def _complete(self, messages: list[dict[str, str]], schema: type[BaseModel], attempt: int) -> bytes:
        import openai

        options: dict[str, Any] = {}
        if self._takes_schema:
            shape = {"name": schema.__name__, "schema": schema.model_json_schema()}
            options = {
                "response_format": {"type": "json_schema", "json_schema": shape},
                "max_tokens": _REPLY_TOKENS,
                # A second try that is as cold as the first would repeat its mistake.
                "temperature": 0.5 if attempt else 0,
            }
        try:
            return self._await(lambda deadline: self._post(deadline, messages=messages, **options))
        except openai.APIStatusError as error:
            if options and error.status_code in (400, 422):
                # Not every server takes these options. If the plain request works, keep to it.
                self._takes_schema = False
                try:
                    return self._complete(messages, schema, attempt)
                except ModelFailure:
                    self._takes_schema = True
                    raise
            raise _refusal(error.status_code, error.response.headers.get("retry-after", "")) from None
        except ModelFailure:
            raise
        # While the body is read, the errors of the package's own HTTP client come through as they are.
        except Exception as error:
            if "Timeout" in type(error).__name__:
                raise ModelFailure(f"timed out after {self._llm.timeout:g} s") from None
            raise ModelFailure(f"the connection failed ({type(error).__name__})") from None

    def _await(self, request: Callable[[float], bytes]) -> bytes:
        """A blocked socket cannot be interrupted, so the request has a thread that can be left behind."""
        self._connect()
        deadline = monotonic() + self._llm.timeout
        answer: Future[bytes] = Future()

        def run() -> None:
            try:
                answer.set_result(request(deadline))
            except Exception as error:
                answer.set_exception(error)

        Thread(target=run, name="punchcard-llm", daemon=True).start()
        while not wait([answer], _POLL_SECONDS).done:
            if self._closing.is_set():
                raise ModelFailure("the runtime is closing", retry=False)
            if monotonic() > deadline:
                raise TimeoutError
        return answer.result()

    def _connect(self) -> None:
        import openai

        with self._lock:
            if self._client is None:
                self._client = openai.OpenAI(
                    base_url=self._llm.url,
                    api_key="unused",
                    timeout=self._llm.timeout,
                    max_retries=0,
                    http_client=openai.DefaultHttpxClient(follow_redirects=False),
                )
                self._create = self._client.chat.completions.with_streaming_response.create

    def _post(self, deadline: float, **request: Any) -> bytes:
        import openai

        key = os.environ.get(self._llm.key_env, "") if self._llm.key_env else ""
        # The package would otherwise send OPENAI_* settings from the environment to any host.
        headers = {
            "Authorization": f"Bearer {key}" if key else openai.Omit(),
            "OpenAI-Organization": openai.Omit(),
            "OpenAI-Project": openai.Omit(),
        }
        body = bytearray()
        with self._create(model=self._llm.model, extra_headers=headers, **request) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _REPLY_BYTES:
                    raise ModelFailure(f"the reply was over {_REPLY_BYTES:,} bytes", retry=False)
                if monotonic() > deadline:
                    raise TimeoutError
        return bytes(body)


def _inert(text: str) -> str:
    """Local servers read ``<|im_start|>`` and its like inside a message as a change of role."""
    text = re.sub(r"<(?=[|｜]|(?:start|end)_of_turn|/?s>)|\[(?=/?INST\])", r"\g<0> ", text)
    return text.encode("utf-8", "replace").decode()


def _refusal(status: int, retry_after: str) -> ModelFailure:
    wait = float(retry_after) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", retry_after) else 0.0
    return ModelFailure(
        f"the server answered HTTP {status}", retry=status in (408, 429) or status >= 500, wait=wait
    )


def _parse(body: bytes, schema: type[Reply]) -> Reply:
    try:
        choice = _Completion.model_validate_json(body).choices[0]
    except ValidationError:
        raise ModelFailure("the server's answer was not a chat completion") from None
    if choice.finish_reason == "length":
        raise ModelFailure("the reply was cut off", answered=True)
    text = _REASONING.sub("", choice.message.content or "")
    try:
        return schema.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError as error:
        malformed = error.errors()[0]["type"] == "json_invalid"
        cause = "the reply was not valid JSON" if malformed else "the reply did not fit its schema"
        raise ModelFailure(cause, answered=True) from None
