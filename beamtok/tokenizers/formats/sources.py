"""Finding a tokenizer by path or name, in any format, and turning it into our folder's files."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from beamtok import storage
from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError, UsageError
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.dialect import portable
from beamtok.tokenizers.formats import folder, vocab_merges
from beamtok.tokenizers.formats.folder import Files, from_json, to_json
from beamtok.tokenizers.formats.hf_json import Json
from beamtok.tokenizers.formats.merges_pickle import read_pickle
from beamtok.tokenizers.formats.ranks import read_ranks

_Fetch = Callable[[str], bytes | None]  # Reads a file of the folder or repository, by name.
_SENTENCEPIECE_NAMES = (
    folder.SENTENCEPIECE,
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
)
_HUB_NAME = re.compile(r"(?P<name>(?:[\w-][\w.-]*/)?[\w-][\w.-]*)(?:@(?P<revision>.+))?")
_FILE_SUFFIXES = (".json", ".txt", ".model", ".tiktoken", ".pkl", ".pickle")


def resolve(
    source: str, revision: str | None, pattern: str | None, special_tokens: Mapping[str, int | None]
) -> tuple[Files, Bpe | None]:
    """Return the files, and the model too if it had to be built in order to write them."""
    path = storage.absolute(source)
    parent, _, name = path.rpartition("/")
    content, suffix = storage.read(path), Path(name).suffix.lower()
    pattern = pattern and PATTERNS.get(pattern, portable(pattern) or pattern)
    if content is not None and suffix == ".tiktoken":
        if not pattern:
            names = ", ".join(PATTERNS)
            raise InputError(
                f"a .tiktoken file has no split pattern. Give --pattern: {names}, or a regex"
            )
        model = read_ranks(content, pattern, special_tokens)
        return folder.compose_bpe(model), model
    is_pair = name in (vocab_merges.VOCAB, vocab_merges.MERGES)
    if special_tokens or (pattern and not is_pair):
        raise UsageError(
            f"{source} has its own pattern and special tokens. Leave those options out."
        )
    if content is None:
        return _from_folder(_folder_or_repository(source, path, revision)), None
    if suffix in (".pkl", ".pickle"):
        model = read_pickle(content)
        return folder.compose_bpe(model), model
    if suffix == ".model":
        return folder.compose({folder.SENTENCEPIECE: content}, {}, None), None
    beside = _in_folder(parent)
    if is_pair:
        return _from_pair(beside, pattern), None
    if name in folder.NAMES:
        return _from_folder(beside), None
    return _from_folder({folder.NATIVE: content}.get), None


def _in_folder(path: str) -> _Fetch:
    return lambda name: storage.read(storage.join(path, name))


def _folder_or_repository(source: str, path: str, revision: str | None) -> _Fetch:
    if storage.is_url(path) or Path(path).is_dir():
        inner = storage.join(path, "tokenizer")  # The output of `run` stands for its tokenizer.
        return _in_folder(inner if _in_folder(inner)(folder.RECORD) else path)
    hub = _HUB_NAME.fullmatch(source)
    # A mistyped path is not sent to the Hub, where a stranger may own that name.
    if not hub or source.endswith(_FILE_SUFFIXES) or Path(source.partition("/")[0]).is_dir():
        raise InputError("there is no such file or folder")
    try:
        import huggingface_hub
    except ImportError as error:
        raise InputError(
            "there is no such file or folder. For Hugging Face names, install beamtok's extra [hf]"
        ) from error

    def download(name: str) -> bytes | None:
        try:
            cached = huggingface_hub.hf_hub_download(
                hub["name"], name, revision=revision or hub["revision"]
            )
        except huggingface_hub.errors.EntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"it is no file or folder, and Hugging Face answered: {reason}"
            ) from error
        return Path(cached).read_bytes()

    return download


def _from_folder(fetch: _Fetch) -> Files:
    if fetch(folder.RECORD):
        return {name: content for name in folder.NAMES if (content := fetch(name)) is not None}
    if content := fetch(folder.NATIVE):
        settings = _settings(fetch)
        model = {folder.NATIVE: _with_added_tokens(content, settings)}
        regions = fetch(folder.DNA)
        record = msgspec.convert(from_json(regions), folder.DnaRecord) if regions else None
        return folder.compose(model, settings, None, record)
    if content := next(filter(None, map(fetch, _SENTENCEPIECE_NAMES)), None):
        return folder.compose({folder.SENTENCEPIECE: content}, _settings(fetch), None)
    return _from_pair(fetch, None)


def _from_pair(fetch: _Fetch, pattern: str | None) -> Files:
    vocab, merges = fetch(vocab_merges.VOCAB), fetch(vocab_merges.MERGES)
    if vocab is None or merges is None:
        raise InputError(
            "found no tokenizer.json, SentencePiece model, or vocab.json with merges.txt there"
        )
    file, settings = vocab_merges.read_pair(vocab, merges, pattern), _settings(fetch)
    kind = settings.pop("tokenizer_class", "GPT2Tokenizer")
    if not pattern and not kind.startswith(("GPT2", "PreTrained")):
        raise InputError(
            f"{kind} keeps its pattern and template in code. Save it with `transformers` to get "
            "a tokenizer.json, or give the path of vocab.json and --pattern"
        )
    if settings.get("add_prefix_space"):
        file["pre_tokenizer"]["add_prefix_space"] = True
    content = _with_added_tokens(to_json(file, indent=-1), settings)
    return folder.compose(
        {folder.NOT_NATIVE if "beamtok" in file else folder.NATIVE: content}, settings, None
    )


def _settings(fetch: _Fetch) -> Json:
    settings = from_json(fetch("special_tokens_map.json") or b"{}")
    settings |= from_json(fetch(folder.SETTINGS) or b"{}")
    if template := fetch("chat_template.jinja"):
        settings["chat_template"] = template.decode("utf-8-sig")
    return settings


def _with_added_tokens(content: bytes, settings: Json) -> bytes:
    """Add the tokens that only `tokenizer_config.json` lists, as `transformers` does on loading."""
    if not (listed := settings.get("added_tokens_decoder")):
        return content
    file = from_json(content)
    known = {token["content"] for token in file["added_tokens"]}
    tokens = [{**listed[token_id], "id": int(token_id)} for token_id in sorted(listed, key=int)]
    extra = [token for token in tokens if token["content"] not in known]
    return (
        to_json(file | {"added_tokens": file["added_tokens"] + extra}, indent=-1)
        if extra
        else content
    )
