"""Reading a model's folder or repository as `transformers` does, into the files of our folder."""

import msgspec

from beamtok.errors import InputError
from beamtok.tokenizers.formats import folder, vocab_merges
from beamtok.tokenizers.formats.folder import Files, from_json, to_json, token_name
from beamtok.tokenizers.formats.hf_json import Json, added_tokens
from beamtok.tokenizers.formats.hf_templates import flagged_templates, write_templates
from beamtok.tokenizers.formats.hub import Fetch
from beamtok.tokenizers.library_engines import SentencePieceEngine

_SENTENCEPIECE_NAMES = (
    folder.SENTENCEPIECE,
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
)
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")  # In the order that they get new ids.
_PLAIN_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")  # These add no rules of their own.
# The settings that a tokenizer class imposes on `tokenizer.json`: its part, that type, the field.
_OVERRIDES = {
    "add_prefix_space": ("pre_tokenizer", "ByteLevel", "add_prefix_space"),
    "do_lower_case": ("normalizer", "BertNormalizer", "lowercase"),
    "strip_accents": ("normalizer", "BertNormalizer", "strip_accents"),
    "tokenize_chinese_chars": ("normalizer", "BertNormalizer", "handle_chinese_chars"),
}


def read_folder(fetch: Fetch) -> Files:
    if fetch(folder.RECORD):
        return _read_our_folder(fetch)
    if content := fetch(folder.NATIVE):
        outline = _without_model(content)
        settings = (outline.get("role_to_token") or {}) | _settings(fetch)
        if changes := _changes(outline, settings):
            content = to_json(_changed(from_json(content), changes), indent=-1)
        return folder.compose({folder.NATIVE: content}, settings, None, _dna_record(fetch))
    for name in _SENTENCEPIECE_NAMES:
        if content := fetch(name):
            return _read_sentencepiece(name, content, fetch)
    return read_pair(fetch, None)


def read_pair(fetch: Fetch, pattern: str | None) -> Files:
    vocab, merges = fetch(vocab_merges.VOCAB), fetch(vocab_merges.MERGES)
    if vocab is None or merges is None:
        raise InputError(
            "found no tokenizer.json, SentencePiece model, or vocab.json with merges.txt there. "
            "Of several sizes, name one's subfolder. "
            "If `transformers` loads it, its `save_pretrained` writes a tokenizer.json"
        )
    settings = _settings(fetch)
    kind = settings.get("tokenizer_class") or "GPT2Tokenizer"
    if not pattern and not kind.startswith(("GPT2", *_PLAIN_CLASSES)):
        raise InputError(
            f"{kind} keeps its pattern and template in code. Save it with `transformers` to get "
            "a tokenizer.json, or give the path of vocab.json and --pattern"
        )
    settings.pop("tokenizer_class", None)
    prefix_space = bool(settings.get("add_prefix_space"))
    file = vocab_merges.read_pair(vocab, merges, pattern, prefix_space)
    guessed = file.pop("added_tokens")  # What the settings say of a token comes first.
    file = _changed(file, _changes(file, settings))
    stated = {token["content"]: token for token in file["added_tokens"]}
    file["added_tokens"] = list(({token["content"]: token for token in guessed} | stated).values())
    ids = {token.content: token.id for token in added_tokens(file)}
    templates = flagged_templates(settings, folder.usual_roles(settings, ids))
    file["post_processor"] = write_templates(templates, {ids[name]: name for name in ids})
    name = folder.NOT_NATIVE if "beamtok" in file else folder.NATIVE
    return folder.compose({name: to_json(file, indent=-1)}, settings, None, _dna_record(fetch))


def _read_our_folder(fetch: Fetch) -> Files:
    files = {name: content for name in folder.NAMES if (content := fetch(name)) is not None}
    if folder.SETTINGS not in files:
        raise InputError(f"its {folder.SETTINGS} is missing. Copy the whole folder")
    if fetch(folder.CHAT_TEMPLATE):  # `transformers` moves the template there when it saves.
        files[folder.SETTINGS] = to_json(_settings(fetch))
    return files


def _read_sentencepiece(name: str, content: bytes, fetch: Fetch) -> Files:
    """Refuse a folder in which `transformers` would give other ids than the model's own."""
    settings = _settings(fetch)
    kind = settings.get("tokenizer_class") or "LlamaTokenizer"
    pieces = SentencePieceEngine(content).tokens
    listed = _listed_tokens(settings)
    renumbered = any(
        pieces[token["id"] : token["id"] + 1] != [token["content"]] for token in listed
    )
    if renumbered or not kind.startswith(("Llama", "Gemma", *_PLAIN_CLASSES)):
        raise InputError(
            f"its {folder.SETTINGS} adds to or renumbers the tokens of {name}. Save it with "
            f"`transformers` to get a tokenizer.json, or give the path of {name} for that alone"
        )
    return folder.compose({folder.SENTENCEPIECE: content}, settings, None, _dna_record(fetch))


def _dna_record(fetch: Fetch) -> folder.DnaRecord | None:
    content = fetch(folder.DNA)
    return msgspec.convert(from_json(content), folder.DnaRecord) if content else None


def _settings(fetch: Fetch) -> Json:
    """Gather `tokenizer_config.json` and the files that stand in for parts of it."""
    settings = from_json(fetch(folder.SPECIAL_TOKENS) or b"{}")
    own = from_json(fetch(folder.SETTINGS) or b"{}")
    if added := fetch(folder.ADDED_TOKENS):
        specials = set(map(token_name, [*_named_tokens(settings), *_named_tokens(own)]))
        settings["added_tokens_decoder"] = {
            str(token_id): {
                "content": name,
                "special": name in specials,
                "normalized": name not in specials,
            }
            for name, token_id in from_json(added).items()
        }
    settings |= own
    if template := fetch(folder.CHAT_TEMPLATE):
        settings["chat_template"] = template.decode("utf-8-sig")
    return settings


def _listed_tokens(settings: Json) -> list[Json]:
    listed = settings.get("added_tokens_decoder") or {}
    return [listed[token_id] | {"id": int(token_id)} for token_id in sorted(listed, key=int)]


def _named_tokens(settings: Json) -> list[Json | str]:
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    extra = extra.values() if isinstance(extra, dict) else extra
    return list(filter(None, [*(settings.get(f"{role}_token") for role in _ROLES), *extra]))


def _without_model(content: bytes) -> Json:
    """Parse `tokenizer.json`, but for the vocabulary and merges, which take most of the time."""
    parts = msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, msgspec.Raw])
    if "model" not in parts:
        raise InputError("it is JSON, but not a tokenizer.json")
    return {name: msgspec.json.decode(part) for name, part in parts.items() if name != "model"}


def _changes(file: Json, settings: Json) -> Json:
    """Return the parts of `tokenizer.json` that the settings add to or override."""
    parts: Json = {}
    tokens = {token["content"]: token for token in file.get("added_tokens", [])}
    for token in _listed_tokens(settings):
        tokens.setdefault(token["content"], token)
    for named in _named_tokens(settings):
        fields = named if isinstance(named, dict) else {"content": named}
        tokens.setdefault(fields["content"], fields | {"id": 0, "special": True})
    parts["added_tokens"] = list(tokens.values())
    if not (settings.get("tokenizer_class") or "").startswith(_PLAIN_CLASSES):
        for setting, (name, kind, field) in _OVERRIDES.items():
            part = parts.get(name) or file.get(name) or {}
            if settings.get(setting) is not None and part.get("type") == kind:
                parts[name] = part | {field: settings[setting]}
    return {name: part for name, part in parts.items() if part != file.get(name, [])}


def _changed(file: Json, changes: Json) -> Json:
    """Apply the changes, and give new tokens their ids."""
    known = {token["content"]: token for token in file.get("added_tokens", [])}
    numbered = added_tokens(file | changes)
    tokens = [known.get(token.content) or msgspec.to_builtins(token) for token in numbered]
    return file | changes | {"added_tokens": tokens}
