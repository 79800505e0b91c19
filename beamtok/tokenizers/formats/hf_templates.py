"""The post-processor of `tokenizer.json`, to and from templates."""

from collections.abc import Mapping

from beamtok.errors import InputError
from beamtok.tokenizers.formats.hf_json import Json, steps
from beamtok.tokenizers.framing import FIRST, SECOND, Slot, Template

_TEXTS = {"A": FIRST, "B": SECOND}


def write_templates(single: str, pair: str, ids: Mapping[str, int]) -> Json:
    """Translate templates such as `<s> $A </s>`. All from `$B` on has type 1."""

    def slots(template: str) -> list[Json]:
        names = template.split()
        return [
            {
                "SpecialToken" if name in ids else "Sequence": {
                    "id": name if name in ids else name[1:],
                    "type_id": int("$B" in names[: index + 1]),
                }
            }
            for index, name in enumerate(names)
        ]

    used = sorted(set(f"{single} {pair}".split()) & set(ids))
    return {
        "type": "TemplateProcessing",
        "single": slots(single),
        "pair": slots(pair),
        "special_tokens": {
            name: {"id": name, "ids": [ids[name]], "tokens": [name]} for name in used
        },
    }


def read_templates(post_processor: Json | None) -> tuple[Template, Template]:
    """Return the templates for one text and for a pair."""
    chain = [step for step in steps(post_processor) if step["type"] != "ByteLevel"]  # Only offsets.
    if not chain:
        return Template.bare(1), Template.bare(2)
    step = chain[0]
    if len(chain) == 1 and step["type"] == "TemplateProcessing":
        return _read(step["single"], step), _read(step["pair"], step)
    if len(chain) > 1 or step["type"] not in ("BertProcessing", "RobertaProcessing"):
        raise InputError("its post-processor is not one that beamtok can follow")
    start, end = step["cls"][1], step["sep"][1]
    single = (Slot(start), Slot(FIRST), Slot(end))
    if step["type"] == "BertProcessing":
        return Template(single), Template((*single, Slot(SECOND, 1), Slot(end, 1)))
    return Template(single), Template((*single, Slot(end), Slot(SECOND), Slot(end)))


def _read(pieces: list[Json], processor: Json) -> Template:
    slots = []
    for piece in pieces:
        ((kind, slot),) = piece.items()
        name = slot["id"]
        tokens = [_TEXTS[name]] if kind == "Sequence" else processor["special_tokens"][name]["ids"]
        slots += [Slot(token, slot["type_id"]) for token in tokens]
    return Template(tuple(slots))
