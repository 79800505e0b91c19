"""Finding a tokenizer by path or name, in any format, and turning it into our folder's files."""

import re
from collections.abc import Mapping
from pathlib import Path

from beamtok import storage
from beamtok.configs.loading import load_config
from beamtok.errors import InputError, UsageError
from beamtok.layout import TOKENIZER, TOKENIZER_COPY
from beamtok.tokenizers.formats import folder, ranks, tekken, vocab_merges
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.formats.hub import Fetch, in_folder, in_repository
from beamtok.tokenizers.formats.merges_pickle import read_pickle
from beamtok.tokenizers.formats.model_folders import read_folder, read_pair
from beamtok.tokenizers.models.bpe import Bpe

_HUB_NAME = re.compile(r"(?P<name>(?:[\w-][\w.-]*/)?[\w-][\w.-]*)(?:@(?P<revision>.+))?")
_PICKLE_SUFFIXES = (".pkl", ".pickle")
_FILE_SUFFIXES = (".json", ".txt", ".model", ".tiktoken", *_PICKLE_SUFFIXES)


def resolve(
    source: str, revision: str | None, pattern: str | None, special_tokens: Mapping[str, int | None]
) -> Files | Bpe:
    """Return the files, or else the model if the format holds nothing more."""
    path = storage.absolute(source)
    parent, _, name = path.rpartition("/")
    content, suffix = storage.read(path), Path(name).suffix.lower()
    if content is None and not storage.is_url(path) and not Path(path).is_dir():
        repository = _repository(source, revision)
        _refuse_options(source, pattern=pattern, special_token=special_tokens)
        return read_folder(repository)
    _refuse_options(source, revision=revision)
    pattern = pattern and load_config(None, pattern=pattern).words.patterns[0]
    # Llama 3 calls its ranks `tokenizer.model`.
    if content is not None and (suffix == ".tiktoken" or ranks.looks_like_ranks(content)):
        return ranks.read_ranks(content, pattern, special_tokens)
    _refuse_options(source, special_token=special_tokens)
    beside = in_folder(parent)
    if content is not None and name in (vocab_merges.VOCAB, vocab_merges.MERGES):
        return read_pair(beside, pattern)
    _refuse_options(source, pattern=pattern)
    if content is None:
        # The output of `run` or `tokenize` stands for its tokenizer.
        places = (path, storage.join(path, TOKENIZER), storage.join(path, TOKENIZER_COPY))
        ours = (fetch for fetch in map(in_folder, places) if fetch(folder.RECORD))
        return read_folder(next(ours, in_folder(path)))
    if name in (folder.NATIVE, folder.SETTINGS) or (name in folder.NAMES and beside(folder.RECORD)):
        return read_folder(beside)
    if suffix in _PICKLE_SUFFIXES:
        return read_pickle(content)
    if ".model" in Path(name.lower()).suffixes[-2:] and suffix != ".json":  # Mistral has .model.v3.
        return folder.compose(folder.SENTENCEPIECE, content, {}, None)
    if tekken.looks_like_tekken(content) or name == tekken.NAME:
        return tekken.read_tekken(content)
    if not content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        raise InputError(
            "it is not a tokenizer.json, vocab.json, tekken.json, .tiktoken or .model file. Give one "
            "of those, or the model's folder"
        )
    return read_folder(Fetch({folder.NATIVE: content}.get))


def _refuse_options(source: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(f"{flag} does not apply to the tokenizer {source}. Leave it out.")


def _repository(source: str, revision: str | None) -> Fetch:
    hub = _HUB_NAME.fullmatch(source)
    # A mistyped path is not sent to the Hub, where a stranger may own that name.
    if not hub or source.endswith(_FILE_SUFFIXES) or Path(source.partition("/")[0]).is_dir():
        raise InputError("there is no such file or folder")
    if hub["revision"] not in (None, revision):
        _refuse_options(source, revision=revision)
    return in_repository(hub["name"], revision or hub["revision"])
