"""Templates, to and from the post-processor of `tokenizer.json` and the settings that imply them."""

from collections.abc import Mapping, Sequence

from beamtok.configs.schema import Special
from beamtok.errors import InputError
from beamtok.tokenizers.formats.hf_json import Json, steps
from beamtok.tokenizers.post_processor import FIRST, SECOND, Slot, Template

Templates = tuple[Template, Template]  # For one text, and for a pair.

BARE: Templates = Template.bare(1), Template.bare(2)
_TEXTS = {"A": FIRST, "B": SECOND}
_TEXT_NAMES = {FIRST: "A", SECOND: "B"}


def parse_templates(special: Special, ids: Mapping[str, int]) -> Templates:
    return _parse(special.single, ids), _parse(special.pair, ids)


def _parse(template: str, ids: Mapping[str, int]) -> Template:
    """Read a template such as `<s> $A </s>`. All from `$B` on has type 1."""
    tokens = [{"$A": FIRST, "$B": SECOND, **ids}[name] for name in template.split()]
    second = tokens.index(SECOND) if SECOND in tokens else len(tokens)
    return Template(tuple(Slot(token, int(index >= second)) for index, token in enumerate(tokens)))


def flagged_templates(settings: Json, roles: Mapping[str, int]) -> Templates:
    """Follow `add_bos_token` and `add_eos_token`, for a model file that holds no template."""
    head, tail = (
        [roles[role]] if settings.get(f"add_{role}_token") and role in roles else []
        for role in ("bos", "eos")
    )
    return _in_turn([*head, FIRST, *tail], [*head, SECOND, *tail])


def write_templates(templates: Templates, names: Mapping[int, str] | Sequence[str]) -> Json:
    def piece(slot: Slot) -> Json:
        if slot.token in _TEXT_NAMES:
            return {"Sequence": {"id": _TEXT_NAMES[slot.token], "type_id": slot.type_id}}
        return {"SpecialToken": {"id": names[slot.token], "type_id": slot.type_id}}

    single, pair = templates
    return {
        "type": "TemplateProcessing",
        "single": list(map(piece, single.slots)),
        "pair": list(map(piece, pair.slots)),
        "special_tokens": {
            names[token]: {"id": names[token], "ids": [token], "tokens": [names[token]]}
            for token in sorted({*single.tokens, *pair.tokens})
        },
    }


def read_templates(post_processor: Json | None) -> Templates:
    match [step for step in steps(post_processor) if step["type"] != "ByteLevel"]:  # Only offsets.
        case []:
            return BARE
        case [{"type": "TemplateProcessing"} as step]:
            return _read_template(step, "single"), _read_template(step, "pair")
        case [{"type": "BertProcessing", "cls": [_, start], "sep": [_, end]}]:
            return _in_turn([start, FIRST, end], [SECOND, end])
        case [{"type": "RobertaProcessing", "cls": [_, start], "sep": [_, end]}]:
            return roberta_templates(start, end)
    raise InputError("beamtok cannot follow its post-processor. Make it one template")


def roberta_templates(start: int, end: int) -> Templates:
    return _in_turn([start, FIRST, end], [end, SECOND, end], second_type=0)


def _in_turn(first: list[int], second: list[int], second_type: int = 1) -> Templates:
    """Make the templates in which a pair is the single text's template and then `second`."""
    slots = tuple(map(Slot, first))
    return Template(slots), Template((*slots, *(Slot(token, second_type) for token in second)))


def _read_template(processor: Json, kind: str) -> Template:
    slots = []
    for piece in processor[kind]:
        match piece:
            case {"Sequence": {"id": text} as fields} | ({"seq": text} as fields):
                tokens = [_TEXTS[text]]
            case {"SpecialToken": {"id": name} as fields}:
                tokens = processor["special_tokens"][name]["ids"]
            case fields:  # As 1.x saves it.
                tokens = fields["ids"]
        slots += [Slot(token, fields.get("type_id", 0)) for token in tokens]
    if not any(slot.token == FIRST for slot in slots):
        raise InputError(f"its {kind} template has no place for the text")
    return Template(tuple(slots))
