"""The split patterns that have names."""

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_INDENTATION = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_MARKS = r"\p{M}\u200c\u200d"  # Vowel signs and joiners belong to their word.
_LETTERS = rf"\p{{L}}{_MARKS}"
_DEVANAGARI = (
    r"[\u0904-\u0939\u093d\u0950\u0958-\u0961\u0971-\u097f\ua8f2-\ua8f7\ua8fb\ua8fd\ua8fe]"
)
_CASED = (rf"{_UPPER}*{_LOWER}+{_CONTRACTION}?", rf"{_UPPER}+{_LOWER}*{_CONTRACTION}?")
_SYLLABLES = (
    rf"(?:{_DEVANAGARI}[{_MARKS}]*)+",
    rf"(?:(?!{_DEVANAGARI})\p{{L}}[{_MARKS}]*)+",
)

PATTERNS = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "gpt2-marks": (
        rf"(?:'s|'t|'re|'ve|'m|'ll|'d)(?![{_MARKS}])| ?\p{{L}}[{_LETTERS}]*"
        r"| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
    ),
    "cl100k": (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
        r"|\s+\z|\s*[\r\n]|\s+(?!\S)|\s"
    ),
    "llama3": (
        rf"{_CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}"
        rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_INDENTATION}"
    ),
    "o200k": (
        rf"[^\r\n\p{{L}}\p{{N}}]?{_CASED[0]}|[^\r\n\p{{L}}\p{{N}}]?{_CASED[1]}"
        rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_INDENTATION}"
    ),
    "qwen": (
        rf"{_CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_INDENTATION}"
    ),
    # Spelled as llama.cpp has it, where "ſ" is no "s".
    "qwen35": (
        r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
        rf"|[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}\p{{M}}]+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_INDENTATION}"
    ),
    "lossless": (
        rf"[^\r\n{_LETTERS}\p{{N}}]?[{_LETTERS}]+|\p{{N}}{{1,3}}"
        rf"| ?[^\s{_LETTERS}\p{{N}}]+[\r\n]*|{_INDENTATION}"
    ),
    # A run of Devanagari syllables is a word of its own, also straight after another script.
    "devanagari": (
        rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{N}}+| ?{_SYLLABLES[0]}| ?{_SYLLABLES[1]}"
        r"| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
    ),
    # Two neighbours alone decide each cut, so a library that has no pattern makes the same tokens.
    "sentencepiece": rf" *(?:[{_LETTERS}]+|\p{{N}}|[^ {_LETTERS}\p{{N}}]+)| +",
    "whitespace": r" ?\S+|\s+(?!\S)|\s",
    "words": rf" ?[{_LETTERS}\p{{N}}_]+| ?\S|\s+(?!\S)|\s",
}

# What a word of letters is to each pattern that keeps them apart from digits and punctuation.
WORDS_OF_LETTERS = {
    **dict.fromkeys(["gpt2", "cl100k", "llama3", "qwen"], r"\p{L}+"),
    "gpt2-marks": rf"\p{{L}}[{_LETTERS}]*",
    "qwen35": r"[\p{L}\p{M}]+",
    "lossless": rf"[{_LETTERS}]+",
    "o200k": rf"(?=\p{{L}})(?:{'|'.join(_CASED)})",
    "devanagari": f"(?:{'|'.join(_SYLLABLES)})",
}
# These find the same words, but leave together those of letters that have one space between them.
PHRASE_PATTERNS = {
    PATTERNS[name]: f" ?{word}(?: {word})*|{PATTERNS[name]}"
    for name, word in WORDS_OF_LETTERS.items()
}
