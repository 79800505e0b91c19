"""Saving an extension so that other libraries treat its text as they do its base's."""

import numpy as np

from beamtok.configs.schema import Config
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import folder, hf_json
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.formats.sentencepiece_model import CONTROL, USER_DEFINED, parse_model
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.normalizer_steps import METASPACE

_OWN_CLASS = b'''\
"""Naming a class keeps `AutoTokenizer` from replacing the pattern in tokenizer.json."""

from transformers import PreTrainedTokenizerFast


class ExtendedTokenizer(PreTrainedTokenizerFast):
    pass
'''


def with_own_class(files: Files) -> Files:
    """Beside Qwen 2's `config.json`, `AutoTokenizer` takes Qwen's class and with it the old pattern.

    Only an `auto_map` makes it heed `tokenizer_class`. The class need not be trusted or loaded.
    """
    classes = {"AutoTokenizer": [None, f"{folder.ADAPTER.removesuffix('.py')}.ExtendedTokenizer"]}
    settings = folder.from_json(files[folder.SETTINGS]) | {"auto_map": classes}
    return {**files, folder.SETTINGS: folder.to_json(settings), folder.ADAPTER: _OWN_CLASS}


def compose_pieces(base: folder.Definition, model: Bpe, config: Config) -> Files:
    """Add to a SentencePiece-style base's own file: no other format treats spaces exactly so.

    `model` has all the tokens, and only the new merges.
    """
    files, size = folder.with_roles_named(base), base.engine.size
    added = {token.id: token for token in model.added if token.id >= size}
    new = model.tokens.slice(size, len(model.tokens)).to_strings().to_pylist()
    names = [*base.engine.tokens, *(each.replace(" ", METASPACE) for each in new)]
    if folder.NATIVE in files:
        name, content = folder.NATIVE, _with_merges(files[folder.NATIVE], model, names, added)
    else:
        name = folder.SENTENCEPIECE
        content = _with_pieces(files[name], names, added)
    # A model's own class would put its own rules for spaces in place of the file's.
    settings = folder.from_json(files[folder.SETTINGS]) | {"tokenizer_class": None}
    settings.pop("vocab_size", None)
    return folder.compose(name, content, settings, config)


def _with_merges(
    content: bytes, model: Bpe, names: list[str], added: dict[int, AddedToken]
) -> bytes:
    """Added tokens go into the vocabulary too, or the library would number them after it."""
    file = folder.from_json(content)
    names = [added[at].content if at in added else name for at, name in enumerate(names)]
    halves = zip(model.merges.lefts.tolist(), model.merges.rights.tolist(), strict=True)
    old = [each.split(" ") if isinstance(each, str) else each for each in file["model"]["merges"]]
    file["added_tokens"] = [*hf_json.added_tokens(file), *added.values()]
    file["model"]["vocab"] = {name: token_id for token_id, name in enumerate(names)}
    file["model"]["merges"] = old + [(names[left], names[right]) for left, right in halves]
    return folder.to_json(file, indent=-1)


def _with_pieces(content: bytes, names: list[str], added: dict[int, AddedToken]) -> bytes:
    """The library merges the piece with the best score first, so each new one gets a worse one."""
    file = parse_model(content)
    score = min(piece.score for piece in file.pieces)
    step = max(1.0, 4 * abs(float(np.spacing(np.float32(score)))))  # Mistral's lowest is -1e9.
    for token_id in range(len(file.pieces), len(names)):
        if token := added.get(token_id):
            kind = CONTROL if token.special else USER_DEFINED
            file.pieces.add(piece=names[token_id], type=kind)
        else:
            file.pieces.add(piece=names[token_id], score=(score := score - step))
    return bytes(file.SerializeToString())
