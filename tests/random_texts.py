"""Seeded texts that crowd together what tokenizers find hard, and views of ragged rows as lists."""

import itertools

FRAGMENTS = [
    *"aabestdlmAZ019_'.,!<>/-",
    *"     \t\n\n\r\v\f\0\x1c\x85\xa0\u1680\u2003\u2028\u202f\u3000",
    *"éÉßİıſǅΣσςжЖ²½—’€\u0301\u0323\u200c\u200d\ufeff▁中。ぁ😀𐐀𐐨\U0010ffff",
    *["'s", "'LL", "'ve", "\r\n", "    ", "the", " the", " Hello", "NASA", "iPhone", "1234567"],
    *["हिन्दी", " भारत", "क़", "\u0958", "ि", "१२", "।", "বাংলা", "தமிழ்", "می\u200cروم", "한글"],
]


def random_text(rng, pieces, fragments=FRAGMENTS):
    return "".join(rng.choices(fragments, k=pieces))


def random_texts(rng, count, longest=30, fragments=FRAGMENTS):
    return [random_text(rng, rng.randint(0, longest), fragments) for _ in range(count)]


def any_characters(rng, count):
    """Return characters from all of Unicode, with the lower planes the likeliest."""
    code_points = (
        rng.randrange(rng.choice([0x250, 0x3000, 0x20000, 0x110000])) for _ in range(count)
    )
    return "".join(chr(each) for each in code_points if not 0xD800 <= each < 0xE000)


def lists(rows):
    return rows.to_lists().to_pylist()


def strings(rows):
    return rows.to_strings().to_pylist()


def binaries(rows):
    return rows.to_binary().to_pylist()


def in_groups(items, offsets):
    return [items[start:end] for start, end in itertools.pairwise(offsets)]
