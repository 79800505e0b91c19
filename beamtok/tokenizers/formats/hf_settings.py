"""`tokenizer_config.json`: the special tokens that it names, and those that it leaves to a class."""

from collections.abc import Mapping

import msgspec

from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats.hf_json import Json
from beamtok.tokenizers.formats.hf_templates import read_templates
from beamtok.tokenizers.post_processor import Template

PLAIN_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")  # These add no rules of their own.
# In the order in which `transformers` gives them new ids.
_STANDARD = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_GROUPS = ("model_specific_special_tokens", "extra_special_tokens", "additional_special_tokens")
_END_OF_TEXT = "<|endoftext|>"
# Older repositories leave these to their tokenizer class.
_USUAL_NAMES = {
    "pad": ("<pad>", "[PAD]"),
    "unk": ("<unk>", "[UNK]"),
    "bos": ("<s>", "<|begin_of_text|>", "[CLS]", _END_OF_TEXT),
    "eos": ("</s>", "<|end_of_text|>", "[SEP]", _END_OF_TEXT),
    "mask": ("<mask>", "[MASK]"),
}


def token_name(token: Json | str) -> str:
    """Settings give a token as its spelling, or as an object with options."""
    return str(token["content"] if isinstance(token, dict) else token)


def named_tokens(settings: Json) -> dict[str, Json | str]:
    """Return the tokens that `transformers` hands to a chat template, such as `image_token`."""
    names = dict.fromkeys([*_STANDARD, *(name for name in settings if name.endswith("_token"))])
    tokens = {name: settings.get(name) for name in names}
    for group in map(settings.get, _GROUPS):
        tokens |= group if isinstance(group, dict) else {}
    return {
        name: token for name, token in tokens.items() if token and isinstance(token, str | dict)
    }


def special_tokens(settings: Json) -> list[Json | str]:
    """Return the named tokens, and then those that are only listed."""
    lists = (group for group in map(settings.get, _GROUPS) if group and isinstance(group, list))
    return [*named_tokens(settings).values(), *next(lists, [])]


def with_tokens_spelled(settings: Json) -> Json:
    """Write special tokens as strings. `transformers` accepts objects only in the original file."""
    named = named_tokens(settings)
    spelled: Json = {name: token_name(settings[name]) for name in named if settings.get(name)}
    for name in _GROUPS:
        if isinstance(group := settings.get(name), dict):
            spelled[name] = {key: token_name(token) for key, token in group.items()}
        elif group:
            spelled[name] = list(map(token_name, group))
    return settings | spelled


def chat_templates(stored: str | list[Json] | dict[str, str] | None) -> dict[str, str]:
    """Return the templates of a `chat_template` setting by name. A single one is "default"."""
    if isinstance(stored, list):
        return {each["name"]: each["template"] for each in stored}
    return {"default": stored} if isinstance(stored, str) else stored or {}


def named_roles(settings: Json, ids: Mapping[str, int]) -> dict[str, int]:
    tokens = {role: settings.get(f"{role}_token") for role in _USUAL_NAMES}
    names = {role: token_name(token) for role, token in tokens.items() if token}
    return {role: ids[name] for role, name in names.items() if name in ids}


def usual_roles(settings: Json, ids: Mapping[str, int]) -> dict[str, int]:
    """Take the roles that the settings name, and go by spelling for those they do not mention."""
    return named_roles(usual_tokens(ids) | settings, ids)


def usual_tokens(ids: Mapping[str, int]) -> dict[str, str]:
    found = {role: [name for name in names if name in ids] for role, names in _USUAL_NAMES.items()}
    return {f"{role}_token": names[0] for role, names in found.items() if names}


def template_tokens(single: Template, ids: Mapping[str, int]) -> dict[str, str]:
    """An encoder's template has one token on each side: the `cls_token` and the `sep_token`."""
    names = {token_id: name for name, token_id in ids.items()}
    match [names.get(token) for token in single.head], [names.get(token) for token in single.tail]:
        case [str(start)], [str(end)]:
            return {"cls_token": start, "sep_token": end}
    return {}


def with_class_defaults(settings: Json, file: Json) -> Json:
    """Add the tokens that a model's class would name. A copy has no `config.json` to find it by."""
    if (settings.get("tokenizer_class") or "").startswith(PLAIN_CLASSES):
        return settings
    added = msgspec.convert(file.get("added_tokens", []), list[AddedToken])
    ids = {token.content: token.id for token in added if token.special}
    usual = usual_tokens(ids)
    if usual.get("eos_token") == _END_OF_TEXT:  # As in GPT-2.
        usual.setdefault("unk_token", _END_OF_TEXT)
    # BERT's class knows these two only as `cls_token` and `sep_token`.
    defaults: Json = {name: each for name, each in usual.items() if each not in ("[CLS]", "[SEP]")}
    defaults |= template_tokens(read_templates(file.get("post_processor"))[0], ids)
    if defaults.get("cls_token") == "[CLS]" and not settings.get("tokenizer_class"):  # As in BERT.
        defaults["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return defaults | settings
