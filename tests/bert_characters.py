"""Records how `tokenizers` classifies characters for BERT: python -m tests.bert_characters"""

import itertools
from pathlib import Path

import unicodedata2
from tokenizers import normalizers, pre_tokenizers

RECORD = Path(__file__).parent.parent / "beamtok" / "tokenizers" / "bert-characters.txt"
CHARACTERS = [chr(each) for each in range(0x110000) if not 0xD800 <= each < 0xE000]


def ranges(holds):
    members = enumerate(ord(each) for each in CHARACTERS if holds(each))
    runs = (
        [each for _, each in run] for _, run in itertools.groupby(members, lambda x: x[1] - x[0])
    )
    return " ".join(f"{run[0]:X}-{run[-1]:X}" for run in runs)


def record():
    def only(setting):
        off = dict.fromkeys(
            ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False
        )
        return normalizers.BertNormalizer(**off | {setting: True}).normalize_str

    clean, pad, strip, lower = map(
        only, ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]
    )
    nfd, split = normalizers.NFD().normalize_str, pre_tokenizers.BertPreTokenizer().pre_tokenize_str

    def is_newer(character):
        probe = f"\u0345{character}\u0334"  # The marks that sort last and first.
        return nfd(probe) != unicodedata2.normalize("NFD", probe)

    lines = {
        "controls": ranges(lambda each: not clean(each)),
        "chinese": ranges(lambda each: pad(each) != each),
        "marks": ranges(lambda each: nfd(each) == each and not strip(each)),
        "newer": ranges(is_newer),
        "punctuation": ranges(lambda each: len(split(f"a{each}a")) == 3),
        "lowercase": " ".join(each + lower(each) for each in CHARACTERS if lower(each) != each),
    }
    return "".join(f"{name}: {line}\n" for name, line in lines.items())


if __name__ == "__main__":
    RECORD.write_text(record(), "utf-8")
