"""Splitting documents into sentences, by rules that need not know the language."""

import functools
import unicodedata
from importlib import resources

import numpy as np
import pyarrow.compute as pc

from beamtok.arrays import Int32s, Int64s, allocate
from beamtok.configs.schema import Prepare
from beamtok.kernels import punctuation as p
from beamtok.kernels import wrapping
from beamtok.kernels.sentences import Pieces, cut_pieces
from beamtok.ragged import Ragged, offsets_of

UNKNOWN_MARGIN = -1

_CATEGORY_KINDS = {
    "Ll": p.LOWER,
    **dict.fromkeys(["Lu", "Lt"], p.UPPER),
    **dict.fromkeys(["Lo", "Lm", "Cn"], p.CASELESS),  # What came later is mostly caseless letters.
    **dict.fromkeys(["Mn", "Mc", "Me", "Cf"], p.MARK),
    "Nd": p.DIGIT,
    "Ps": p.OPENER,
    "Pe": p.CLOSER,
    "Pi": p.OPENER | p.CLOSER,
    "Pf": p.CLOSER,
    "Pd": p.DASH,
}
_RANGE_KINDS = [
    (0x2600, 0x27BF, p.TRAILER),
    (0x3041, 0x30FF, p.WIDE),
    (0x3400, 0x9FFF, p.WIDE),
    (0xAC00, 0xD7A3, p.WIDE),
    (0x1F000, 0x1FAFF, p.TRAILER),
    (p.LAST_CHARACTER, p.LAST_CHARACTER, p.WIDE),
]
# The kernel's search for candidates must let the first byte of every stop and break through.
_CHARACTER_KINDS = {
    "\t \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))): p.SPACE,
    "\n\v\f\r\x85\u2028\u2029": p.BREAK,
    ".": p.PERIOD,
    "…": p.ELLIPSIS,
    "፡": p.ELLIPSIS | p.HALF_STOP,
    "?⁇⁈⁉‽": p.QUESTION,
    "!‼": p.EXCLAMATION,
    "।॥。｡．！？﹒﹖﹗︒": p.SURE_STOP,
    "\u061d\u061e\u061f\u06d4\u0700\u0701\u0702\u07f9": p.SURE_STOP,  # Arabic, Syriac, N'Ko
    "\u0589\u1362\u1367\u1368\u166e": p.SURE_STOP,  # Armenian, Ethiopic, Canadian syllabics
    "\u104b\u17d4\u17d5\u1803\u1809": p.SURE_STOP,  # Myanmar, Khmer, Mongolian
    "\u1944\u1945\u1b5e\u1b5f\u1c3b\u1c3c": p.SURE_STOP,  # Limbu, Balinese, Lepcha
    "\u1c7e\u1c7f\ua4ff\ua60e\ua60f\ua6f3\ua6f7": p.SURE_STOP,  # Ol Chiki, Lisu, Vai, Bamum
    "\ua8ce\ua8cf\ua9c9\uaa5d\uabeb": p.SURE_STOP,  # Saurashtra, Javanese, Cham, Meetei Mayek
    "\U00011047\U00011048\U00011141\U00011142\U00011143": p.SURE_STOP,  # Brahmi, Chakma
    '"_': p.OPENER | p.CLOSER,  # Plain text sets italics between underscores.
    "*": p.OPENER | p.CLOSER | p.BULLET,
    "'": p.OPENER | p.CLOSER | p.APOSTROPHE,
    "’": p.CLOSER | p.APOSTROPHE,
    "»›": p.OPENER | p.CLOSER | p.TRAILER,
    "{": p.OPENER | p.BRACE,
    "}": p.CLOSER | p.BRACE,
    "¿¡": p.OPENER,
    "\u200d\ufe0f": p.MARK | p.TRAILER,  # These hold emoji together.
    "⁰¹²³⁴⁵⁶⁷⁸⁹†‡": p.TRAILER,  # The marks of footnotes.
    ",;،؛、，；": p.PAUSE,
    "-": p.DASH | p.BULLET,
    "•‣◦▪●": p.BULLET,
    "IVX": p.UPPER | p.ROMAN,
    "ivx": p.LOWER | p.ROMAN,
}
_NOT_WHITESPACE = r"[^\t-\r\x85\p{Z}]"


def split_sentences(documents: Ragged, margins: Int32s | None = None) -> tuple[Ragged, Int32s]:
    """Return all sentences in order, and the offsets that say which belong to which document.

    A sentence is a span of its document, never empty, with no white space at either end. Only
    white space is left out. Each document is split independently. If they are the paragraphs of
    one file, pass their `paragraph_margins`, which take neighbouring paragraphs into account.
    """
    pieces, passages, widths = _judge(documents, in_one_file=False)
    if margins is not None:
        given = margins[passages.documents]
        np.copyto(passages.margins, given, where=given != UNKNOWN_MARGIN)
    wrapping.rejoin_lines(_as_text(documents), pieces, passages, widths)
    count = pieces.offsets[-1]
    return documents.spans(pieces.starts[:count], pieces.ends[:count]), pieces.offsets


def paragraph_margins(paragraphs: Ragged) -> Int32s:
    """Return the width that each of a file's paragraphs is hard-wrapped at, or 0 if it is not.

    One that is long enough to have several margins gets UNKNOWN_MARGIN, and is judged by itself.
    """
    passages = _judge(paragraphs, in_one_file=True)[1]
    margins = np.zeros(len(paragraphs), np.int32)
    margins[passages.documents] = passages.margins
    margins[np.bincount(passages.documents, minlength=len(paragraphs)) > 1] = UNKNOWN_MARGIN
    return margins


def _judge(documents: Ragged, *, in_one_file: bool) -> tuple[Pieces, wrapping.Passages, Int32s]:
    text = _as_text(documents)
    room = len(text.bytes) // 2 + len(documents)  # Pages that are never written cost nothing.
    pieces = Pieces(
        starts=allocate(room, np.int32),
        ends=allocate(room, np.int32),
        endings=allocate(room, np.uint8),
        offsets=np.empty(len(documents) + 1, np.int32),
    )
    cut_pieces(text, documents.offsets, pieces)
    room = int(pieces.offsets[-1])
    passages = wrapping.Passages(
        *(allocate(room // 2, np.int32) for _ in wrapping.Passages._fields)
    )
    count = wrapping.find_passages(pieces, passages)
    passages = wrapping.Passages(*(column[:count] for column in passages))
    files = np.zeros(count, np.int32) if in_one_file else passages.documents
    scratch = wrapping.Scratch(allocate(room, np.int32), np.zeros(wrapping.WIDEST + 2, np.int32))
    wrapping.find_margins(text, pieces, passages, files, scratch)
    return pieces, passages, scratch.widths


def character_kinds() -> Int32s:
    """Return the kind of every code point up to `LAST_CHARACTER`."""
    kinds = np.full(p.LAST_CHARACTER + 1, p.CASELESS, np.int32)
    # Every Python has this frozen database, so workers on different versions agree.
    category = unicodedata.ucd_3_2_0.category
    for start, end in (0, 0x3400), (0xFB00, 0x10000):
        kinds[start:end] = [_CATEGORY_KINDS.get(category(chr(c)), 0) for c in range(start, end)]
    for first, last, kind in _RANGE_KINDS:
        kinds[first : last + 1] = kind
    for characters, kind in _CHARACTER_KINDS.items():
        kinds[list(map(ord, characters))] = kind
    return kinds


def word_roles() -> dict[str, int]:
    """Return the roles of every spelling of the listed words."""
    listing = resources.files(__package__).joinpath("sentence-words.txt").read_text("utf-8")
    roles: dict[str, int] = {}
    role = 0
    for line in listing.splitlines():
        if line.startswith("["):  # The words under [before-number] have the role BEFORE_NUMBER.
            role = getattr(p, line.strip("[]").replace("-", "_").upper())
        elif not line.startswith("#"):
            for word in line.split():
                for spelling in word, word[0].upper() + word[1:]:
                    roles[spelling] = roles.get(spelling, 0) | role
    return roles


def _hash_table(roles: dict[str, int]) -> Int64s:
    """Lay words out as `roles_of` looks them up."""
    table = np.zeros(p.WORD_SLOTS, np.int64)
    for word, role in roles.items():
        key = 0
        for byte in word.encode():
            key = (key * p.HASH_FACTOR + byte) & p.HASH_MASK
        slot = key % p.WORD_SLOTS
        while table[slot]:
            slot = (slot + 1) % p.WORD_SLOTS
        table[slot] = key << p.ROLE_BITS | role
    return table


@functools.cache
def _tables() -> tuple[Int32s, Int64s]:
    return character_kinds(), _hash_table(word_roles())


def _as_text(documents: Ragged) -> p.Text:
    # Numba does not convert the arrays within a tuple, so this one must be read-only already.
    return p.Text(np.frombuffer(documents.values.data.toreadonly(), np.uint8), *_tables())


def into_rows(
    documents: Ragged, settings: Prepare, margins: Int32s | None = None
) -> tuple[Ragged, Int32s]:
    """Return the texts, not yet normalized, and offsets that say which belong to each document.

    `margins` are for the paragraphs of a text file, as `split_sentences` takes them.
    """
    if settings.sentences:
        return split_sentences(documents, margins)
    has_text = documents.lengths > 0
    if settings.whitespace != "none":
        matches = pc.match_substring_regex(documents.to_strings(), _NOT_WHITESPACE)
        has_text = matches.to_numpy(zero_copy_only=False)
    return documents if has_text.all() else documents.take(has_text), offsets_of(has_text)
