"""The embedding and reranking models. Nothing is imported or loaded until a text needs one."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path, PurePath
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal

from platformdirs import user_cache_path

from ..errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

# Its makers' int8 export. In spite of its name, it runs on any CPU.
_DEFAULT_EXPORT = "onnx/model_quint8_avx2.onnx"
_WEIGHTS = "model.safetensors"

EmbedFunction = Callable[[list[str]], Any]
Tokenize = Callable[[str], list[int]]
Role = Literal["query", "document"]

# Models read 500 tokens at most; tokenizing the rest of a long text would be wasted.
_MOST_CHARACTERS = 2_000
# The default was trained on texts of this many tokens; most other small models, on twice as many.
_DEFAULT_TOKENS, _MOST_TOKENS = 128, 256
_PROBE = "The ferry leaves at dawn. 渡船黎明出发。"
_log = logging.getLogger("punchcard")


class Embedder:
    """What ``punchcard.open(embedder=...)`` chose: a model name, ``"auto"``, a function, or ``None``.

    An ONNX model's ``tokenizer.json`` is beside the file or one folder up; on the hub, at the top. A named
    model's failure to load is an error, while ``"auto"`` falls back to keywords.
    """

    def __init__(self, choice: str | PurePath | EmbedFunction | None) -> None:
        if isinstance(choice, PurePath):
            choice = str(choice)
        if not (choice is None or callable(choice) or (isinstance(choice, str) and choice)):
            raise UsageError("embedder must be a model name, 'auto', None or a function of a list of texts")
        self._choice = choice
        self._encode: Callable[[list[str], Role], Any] | None = None
        self._name = ""
        # The name that vectors which this model's make needless were stored under.
        self.replaces: str | None = None
        self._lock = Lock()

    def load(self) -> str | None:
        """The name that vectors are stored under, or ``None`` if search is by keyword only."""
        with self._lock:
            if self._encode is None and self._choice is not None:
                self._load(self._choice)
            return self._name or None

    def embed(self, texts: Sequence[str], role: Role) -> NDArray[np.float32]:
        """One unit vector for each text. Call ``load`` first."""
        import numpy as np

        assert self._encode is not None
        raw = self._encode([_readable(text) for text in texts], role)
        try:
            vectors = np.array(raw, dtype=np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, dtype=np.float32)
        if (
            vectors.ndim != 2
            or len(vectors) != len(texts)
            or not (vectors.size and np.isfinite(vectors).all())
        ):
            raise UsageError("the embedder must give one vector of finite numbers for each text")
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def _load(self, choice: str | EmbedFunction) -> None:
        if not isinstance(choice, str):
            self._load_function(choice)
            return
        name = DEFAULT_EMBEDDER if choice == "auto" else choice
        try:
            if name == DEFAULT_EMBEDDER and find_spec("onnxruntime"):
                self._encode, self._name, self.replaces = _onnx_encoder(name), f"{name}:int8", name
            else:
                self._encode, self._name = (_onnx_encoder if name.endswith(".onnx") else _encoder)(name), name
        except UsageError as error:
            if choice != "auto":
                raise
            self._choice = None
            _log.warning("Searching by keyword only. %s", error)

    def _load_function(self, function: EmbedFunction) -> None:
        """A function has no dependable name, so it is known by what it makes of a fixed text."""
        lock = Lock()

        def encode(texts: list[str], role: Role) -> Any:
            with lock:
                return function(texts)

        self._encode = encode
        try:
            probe = self.embed([_PROBE], "document")
        except BaseException:
            self._encode = None
            raise
        self._name = f"function:{probe.size}:{zlib.crc32(probe.round(2).tobytes()):08x}"


def rerank(name: str, query: str, texts: Sequence[str]) -> list[float]:
    """The cross-encoder's logit for each text as an answer to ``query``."""
    model, lock = _model("CrossEncoder", name)
    pairs = [(_readable(query)[-_MOST_CHARACTERS // 4 :], _readable(text)) for text in texts]
    with lock:
        logits = model.predict(pairs, batch_size=8, activation_fn=lambda raw: raw, show_progress_bar=False)
    return [float(logit) for logit in logits]


def _encoder(name: str) -> Callable[[list[str], Role], Any]:
    model, lock = _model("SentenceTransformer", name)
    prompts = {role: model.prompts.get(role) or "" for role in ("query", "document")}
    if not any(prompts.values()):
        prompts = _prefixes(PurePath(name).name)

    def encode(texts: list[str], role: Role) -> Any:
        with lock:
            return model.encode(texts, prompt=prompts[role], batch_size=16, show_progress_bar=False)

    return encode


def _prefixes(name: str) -> dict[str, str]:
    """The E5 family was trained with these, but its configuration files do not say so."""
    is_e5 = "e5" in name.lower().replace("/", "-").split("-")
    return {"query": "query: " * is_e5, "document": "passage: " * is_e5}


@lru_cache(maxsize=3)
def _model(kind: str, name: str) -> tuple[Any, Lock]:
    """Runtimes share a loaded model. Its tokenizer serves one thread at a time, hence the lock."""
    if find_spec("sentence_transformers") is None:
        if name == DEFAULT_EMBEDDER:
            raise UsageError.missing_extra("embed", "Search by meaning")
        raise UsageError.missing_extra("semantic", f"The model {name!r}")
    with _loading(name):
        import sentence_transformers

        # Some models ship in bfloat16, which most CPUs run several times slower.
        make = partial(getattr(sentence_transformers, kind), model_kwargs={"dtype": "float32"})
        repository = name if "/" in name else f"sentence-transformers/{name}"
        # The int8 default fetches the weights alone, and without its tokenizer a model loads a blank one.
        has_weights = any(_on_disk(repository, file) for file in (_WEIGHTS, "pytorch_model.bin"))
        is_cached = Path(name).exists() or bool(has_weights and _on_disk(repository, "tokenizer_config.json"))
        return make(name, local_files_only=is_cached), Lock()


@lru_cache(maxsize=3)
def _onnx_encoder(name: str) -> Callable[[list[str], Role], Any]:
    """A text's vector is the mean of its tokens'."""
    if find_spec("onnxruntime") is None:
        raise UsageError.missing_extra("embed", f"The model {name!r}")
    with _loading(name):
        import numpy as np
        from onnxruntime import InferenceSession, SessionOptions

        model, tokenize = (
            (_default_model(), _default_tokenizer()) if name == DEFAULT_EMBEDDER else _named(name)
        )
        options = SessionOptions()
        # More threads gain little on one short text, and spin while they wait for the next.
        options.intra_op_num_threads = 1
        session = InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    inputs, prefixes = [each.name for each in session.get_inputs()], _prefixes(name)

    def vector(text: str) -> Any:
        ids = np.array([tokenize(text)], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {each: given[each] for each in inputs})[0][0].mean(axis=0)

    # One at a time: in a batch, an int8 model lets each text shift the others' vectors.
    return lambda texts, role: [vector(prefixes[role] + text) for text in texts]


def _default_tokenizer() -> Tokenize:
    """Its ``tokenizer.json`` gives the same tokens, but takes 280 MB of memory."""
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_file=str(_download(DEFAULT_EMBEDDER, "sentencepiece.bpe.model")))
    # XLM-R numbers each piece one higher, and has 0, 2 and 3 for the start, the end and the unknown.
    return lambda text: [0, *(id + 1 if id else 3 for id in pieces.encode(text)[: _DEFAULT_TOKENS - 2]), 2]


def _named(name: str) -> tuple[Path, Tokenize]:
    from tokenizers import Tokenizer

    model, vocabulary = _onnx_files(name)
    tokenizer = Tokenizer.from_file(str(vocabulary))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return model, lambda text: tokenizer.encode(text).ids


def _onnx_files(name: str) -> tuple[Path, Path]:
    """The model and its tokenizer, for a file, or for ``owner/repository/file`` on the hub."""
    if (file := Path(name)).is_file():
        beside = file.with_name("tokenizer.json")
        return file, beside if beside.is_file() else file.absolute().parent.with_name(beside.name)
    if file.is_absolute() or len(file.parts) < 3:
        raise FileNotFoundError("there is no such file, and it is not owner/repository/file.onnx")
    repository = "/".join(file.parts[:2])
    return _download(repository, "/".join(file.parts[2:])), _download(repository, "tokenizer.json")


def _default_model() -> Path:
    """Weights that are on disk need no download, and some mirrors of the hub carry nothing else."""
    from filelock import FileLock
    from huggingface_hub.errors import EntryNotFoundError

    if _on_disk(DEFAULT_EMBEDDER, _DEFAULT_EXPORT) or not _on_disk(DEFAULT_EMBEDDER, _WEIGHTS):
        with suppress(EntryNotFoundError):
            return _download(DEFAULT_EMBEDDER, _DEFAULT_EXPORT)
    weights = _download(DEFAULT_EMBEDDER, _WEIGHTS)
    # The weights' folder is named after their revision.
    made = user_cache_path("punchcard") / "models" / f"{weights.parent.name}.onnx"
    made.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(made.with_suffix(".lock")):
        if not made.is_file():
            from .quantise import quantised

            draft = made.with_suffix(".new")
            draft.write_bytes(quantised(weights, _download(DEFAULT_EMBEDDER, "config.json")))
            draft.replace(made)
    return made


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return _on_disk(repository, file) or Path(hf_hub_download(repository, file))


def _on_disk(repository: str, file: str) -> Path | None:
    """What is on disk is loaded without asking the hub, which stalls when there is no network."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, file)
    return Path(found) if isinstance(found, str) else None


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, onnxruntime, transformers and torch each raise their own kinds.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UsageError(f"The model {name!r} cannot be loaded: {cause}") from error


def _readable(text: str) -> str:
    return text[:_MOST_CHARACTERS].encode("utf-8", "replace").decode()
