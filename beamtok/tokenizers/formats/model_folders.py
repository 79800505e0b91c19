"""Reading a model's folder or repository as `transformers` does, into the files of our folder."""

import re

import msgspec

from beamtok.errors import InputError
from beamtok.tokenizers.formats import folder, hf_settings, hf_templates, tekken, vocab_merges
from beamtok.tokenizers.formats.folder import Files, from_json, to_json
from beamtok.tokenizers.formats.hf_json import Json, added_tokens, parse
from beamtok.tokenizers.formats.hf_settings import PLAIN_CLASSES, special_tokens, token_name
from beamtok.tokenizers.formats.hub import Fetch
from beamtok.tokenizers.models.library_engines import SentencePieceEngine

_SENTENCEPIECE_NAMES = (
    folder.SENTENCEPIECE,
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
)
_ROBERTA_CLASSES = ("Roberta", "Bart", "LED", "Longformer", "Mvp")
# The class that `transformers` picks for a `model_type`, of those that beamtok can follow.
_MODEL_TYPES = {
    "GPT2Tokenizer": "gpt2 gpt_neo gptj gpt_bigcode codegen opt phi starcoder2 blip-2 dbrx",
    "RobertaTokenizer": (
        "roberta roberta-prelayernorm bart led longformer mvp data2vec-text ibert lilt mega mra "
        "bridgetower clap"
    ),
    "LlamaTokenizer": "llama mistral mixtral",
    "GemmaTokenizer": "gemma gemma2 gemma3 gemma3_text",
}
_ROBERTA_TOKENS = {
    **{f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")},
    **{"bos_token": "<s>", "cls_token": "<s>", "eos_token": "</s>", "sep_token": "</s>"},
}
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
        outline = parse(content, whole_model=False)
        settings = (outline.get("role_to_token") or {}) | _settings(fetch)
        if changes := _changes(outline, settings):
            outline = _changed(from_json(content), changes)
            content = to_json(outline, indent=-1)
        settings = hf_settings.with_class_defaults(settings, outline)
        return folder.compose(folder.NATIVE, content, settings, None, _dna_record(fetch))
    for name in _SENTENCEPIECE_NAMES:
        if content := fetch(name):
            return _read_sentencepiece(name, content, fetch)
    if content := fetch(tekken.NAME):
        return tekken.read_tekken(content)
    return read_pair(fetch, None)


def read_pair(fetch: Fetch, pattern: str | None) -> Files:
    vocab, merges = fetch(vocab_merges.VOCAB), fetch(vocab_merges.MERGES)
    if vocab is None or merges is None:
        raise InputError(
            "found no tokenizer.json, SentencePiece model, tekken.json, or vocab.json with "
            "merges.txt there. Of several sizes, name one's subfolder. "
            "If `transformers` loads it, its `save_pretrained` writes a tokenizer.json"
        )
    settings = _settings(fetch)
    kind = _tokenizer_class(settings, fetch) or "GPT2Tokenizer"
    is_roberta = kind.startswith(_ROBERTA_CLASSES)
    if not (pattern or is_roberta or kind.startswith(("GPT2", *PLAIN_CLASSES))):
        raise InputError(
            f"{kind} keeps its pattern and template in code. Save it with `transformers` to get "
            "a tokenizer.json, or give the path of vocab.json and --pattern"
        )
    if is_roberta:
        settings = _ROBERTA_TOKENS | {
            name: value for name, value in settings.items() if value is not None
        }
    settings.pop("tokenizer_class", None)
    prefix_space = bool(settings.get("add_prefix_space"))
    file = vocab_merges.read_pair(vocab, merges, pattern, prefix_space)
    guessed = file.pop("added_tokens")  # What the settings say of a token comes first.
    if is_roberta:  # Its class names them all, and the <|endoftext|> of its vocabulary is not one.
        guessed = []
    file = _changed(file, _changes(file, settings))
    stated = {token["content"]: token for token in file["added_tokens"]}
    file["added_tokens"] = list(({token["content"]: token for token in guessed} | stated).values())
    ids = {token.content: token.id for token in added_tokens(file)}
    if is_roberta:
        start, end = (ids[token_name(settings[name])] for name in ("cls_token", "sep_token"))
        templates = hf_templates.roberta_templates(start, end)
    else:
        templates = hf_templates.flagged_templates(settings, hf_settings.usual_roles(settings, ids))
    file["post_processor"] = hf_templates.write_templates(
        templates, {ids[name]: name for name in ids}
    )
    settings = hf_settings.with_class_defaults(settings, file)
    name = folder.NOT_NATIVE if "beamtok" in file else folder.NATIVE
    return folder.compose(name, to_json(file, indent=-1), settings, None, _dna_record(fetch))


def _read_our_folder(fetch: Fetch) -> Files:
    files = {name: content for name in folder.NAMES if (content := fetch(name)) is not None}
    if folder.SETTINGS not in files:
        raise InputError(f"its {folder.SETTINGS} is missing. Copy the whole folder")
    settings = from_json(files[folder.SETTINGS])
    # `transformers` moves chat templates into files of their own when it saves.
    if (templates := _chat_templates(settings, fetch)) != settings.get("chat_template"):
        files[folder.SETTINGS] = to_json(settings | {"chat_template": templates})
    return files


def _read_sentencepiece(name: str, content: bytes, fetch: Fetch) -> Files:
    """Refuse a folder in which `transformers` would give other ids than the model's own."""
    settings = _settings(fetch)
    kind = _tokenizer_class(settings, fetch) or "LlamaTokenizer"
    engine = SentencePieceEngine(content)
    pieces = engine.tokens
    listed = _listed_tokens(settings)
    renumbered = any(
        pieces[token["id"] : token["id"] + 1] != [token["content"]] for token in listed
    )
    if renumbered or not kind.startswith(("Llama", "Gemma", *PLAIN_CLASSES)):
        raise InputError(
            f"its tokenizer class adds to or renumbers the tokens of {name}. Save it with "
            f"`transformers` to get a tokenizer.json, or give the path of {name} for that alone"
        )
    settings = folder.role_tokens(engine.roles, engine) | settings
    return folder.compose(folder.SENTENCEPIECE, content, settings, None, _dna_record(fetch))


def _tokenizer_class(settings: Json, fetch: Fetch) -> str | None:
    """Many a model names its class only in `config.json`, or only by its `model_type` there."""
    model = {} if settings.get("tokenizer_class") else from_json(fetch("config.json") or b"{}")
    if named := settings.get("tokenizer_class") or model.get("tokenizer_class"):
        return str(named)
    if not (model_type := model.get("model_type")):
        return None
    known = (kind for kind, types in _MODEL_TYPES.items() if model_type in types.split())
    return next(known, f"the tokenizer of a {model_type} model")


def _dna_record(fetch: Fetch) -> folder.DnaRecord | None:
    content = fetch(folder.DNA)
    return msgspec.convert(from_json(content), folder.DnaRecord) if content else None


def _settings(fetch: Fetch) -> Json:
    """Gather `tokenizer_config.json` and the files that stand in for parts of it."""
    own, older = (
        from_json(fetch(name) or b"{}") for name in (folder.SETTINGS, folder.SPECIAL_TOKENS)
    )
    is_complete = "added_tokens_decoder" in own  # Otherwise `transformers` prefers the older files.
    settings = older | own if is_complete else own | older
    if not is_complete and (added := fetch(folder.ADDED_TOKENS)):
        specials = set(map(token_name, [*special_tokens(older), *special_tokens(own)]))
        settings["added_tokens_decoder"] = {
            str(token_id): {
                "content": name,
                "special": name in specials,
                "normalized": name not in specials,
            }
            for name, token_id in from_json(added).items()
        }
    if templates := _chat_templates(own, fetch):
        settings["chat_template"] = templates
    return settings


def _chat_templates(settings: Json, fetch: Fetch) -> str | list[Json] | None:
    """Return the one template, or else a list of named ones. Files of their own come first."""
    paths = {"default": folder.CHAT_TEMPLATE}
    for path in sorted(fetch.list_files(folder.TEMPLATES)):
        if named := re.fullmatch(rf"{folder.TEMPLATES}/([^/]+)\.jinja", path):
            paths[named[1]] = path
    # Python reads text with universal newlines, and so `transformers` does.
    templates = {
        name: re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
        for name, path in paths.items()
        if (content := fetch(path))
    }
    if "default" not in templates:
        stored = settings.get("chat_template")
        stored = stored or from_json(fetch(folder.OLD_CHAT_TEMPLATE) or b"{}").get("chat_template")
        templates = hf_settings.chat_templates(stored) | templates
    if templates.keys() <= {"default"}:
        return templates.get("default")
    return [{"name": name, "template": template} for name, template in templates.items()]


def _listed_tokens(settings: Json) -> list[Json]:
    listed = settings.get("added_tokens_decoder") or {}
    return [listed[token_id] | {"id": int(token_id)} for token_id in sorted(listed, key=int)]


def _changes(file: Json, settings: Json) -> Json:
    """Return the parts of `tokenizer.json` that the settings add to or override."""
    parts: Json = {}
    tokens = {token["content"]: token for token in file.get("added_tokens", [])}
    for token in _listed_tokens(settings):
        tokens.setdefault(token["content"], token)
    for named in special_tokens(settings):
        fields = named if isinstance(named, dict) else {"content": named}
        tokens.setdefault(fields["content"], fields | {"id": 0, "special": True})
    parts["added_tokens"] = list(tokens.values())
    if not (settings.get("tokenizer_class") or "").startswith(PLAIN_CLASSES):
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
