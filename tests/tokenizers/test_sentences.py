import itertools
import json
import random
import textwrap

import numpy as np
import pytest
import regex

from beamtok.kernels import punctuation
from beamtok.ragged import Ragged
from beamtok.tokenizers.sentences import (
    character_kinds,
    paragraph_margins,
    split_sentences,
    word_roles,
)
from tests.reference.sentences import split_text

WHITE_SPACE = regex.compile(r"\p{White_Space}+")
PROSE = [
    "The ferry left at dawn, long before the market had opened or the gulls had found the nets.",
    "Nobody on board had asked Mr. Reed why he carried a ladder.",
    '"Is it far to the island?" said the cook, who had never been further than the harbour wall.',
    "It was, and the rain followed them all the way to North Point.",
]
HINDI = [
    "सुबह होते ही गाँव के सब लोग नदी के किनारे लगने वाले मेले की ओर चल पड़े।",
    "रास्ते में बच्चों ने आम के पेड़ों के नीचे रुककर थोड़ी देर आराम किया।",
    "शाम को जब सब लौटे तो हर किसी के हाथ में कोई न कोई खिलौना था।",
]


def split_all(documents, margins=None):
    sentences, offsets = split_sentences(Ragged.from_texts(documents), margins)
    texts = sentences.to_strings().to_pylist()
    return [texts[start:end] for start, end in itertools.pairwise(offsets)]


def split(text):
    return split_all([text])[0]


def collapsed(sentences):
    return [" ".join(sentence.split()) for sentence in sentences]


def check(marked):
    """Check a text in which | marks the boundaries, alone and far from the end of its buffer."""
    text, expected = marked.replace("|", ""), [part.strip() for part in marked.split("|")]
    assert split(text) == expected
    assert split_all([text, "x" * 100])[0] == expected


@pytest.mark.parametrize(
    "marked",
    [
        "It rained. |Did it? |It did! |Really?! |Yes.",
        "यह घर है। |वह बाग़ है॥ |डॉ. शर्मा आए।",
        "यह घर है।|वह बाग़ है । |वह आया था. |फिर गया.",
        "今天下雨。|你来吗？|好！|真的?|是的",
        "هل أنت هنا؟ |نعم. |یہ گھر ہے۔ |وہ باغ ہے۔",
        "Բարեւ։ |ሰላም ነው። |ደህና፡ነኝ፡፡ |ကောင်းတယ်။ |ល្អ។ |End",
        "we left early. |nobody noticed it. |why? |no idea",
    ],
)
def test_stops_of_every_script_end_sentences(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Reed met Mrs. Lake, e.g. on Monday. |It went well.",
        "She joined Acme Inc. in May. |She left Acme Inc. |Then she travelled.",
        "The U.S. Senate met at 5 p.m. |The vote failed.",
        "J. A. Reed took plan B. |It worked.",
        "See Fig. 3 and No. 12. |He said no. |Nobody minded.",
        "Sie kam am 3. Oktober bzw. Montag, z. B. mit Prof. Weber. |Gut.",
        "La Sra. Vega llegó. |M. Blanc aussi. |Это проф. Орлов. |Да.",
        "प्रो. ए. पी. वर्मा और श्री एस. के. राव आए। |सब खुश थे।",
    ],
)
def test_abbreviations_and_initials_do_not_end_sentences(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "It costs 3.50 in v1.2.3. |That was in 1999. |Fine.",
        "See https://example.org/a.B?q=1. |Write to a.b@example.org. |Use .NET now.",
        "1. Mix the flour. |2.1. Add salt. |IV. Bake it.",
        "Well... maybe… or . . . not. |Wait... |It moved.",
        "He won (!) Gold at Yahoo! in May.",
        "３．５です．|はい．",
    ],
)
def test_numbers_addresses_and_ellipses_stay_whole(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        '"Go home." |He went. |(It was late.) |"Why?" she asked.',
        "« Il pleut. » |Elle sort. |„Gut.“ |Er ging. |»Ja.« |Aus.",
        "— Стой! — крикнул он. |— Зачем?",
        "他说：“好。”|她走了。|“再见。”",
        "「行こう。」と言った。|「はい。」",
        "“வா!” என்று சொன்னாள். |அவன் வந்தான்.",
        "It is old.[12] |We love it! 🎉 |Come along.",
        "सत्य बोलो॥ १ ॥ |धर्म करो॥२॥",
    ],
)
def test_closing_marks_stay_with_their_sentence(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "Sie ist das 3. Schiff der Linie. |Es fährt zu seinem 100. Hafen.",
        "Er wohnt im neuen 17. Bezirk. |Sie kam am 3. |Danach ging er.",
        "Die 2., 3. und 4. Reihe sind frei, die 5./6. Bank nicht.",
        "Hier spielt der 1. FC Köln. |Nach Ende des II. Konzils kam Ludwig XVIII. zurück.",
        "Narodil se 3. 10. 1990 v Brně. |Bylo 28. října.",
        "Rođen je 1999. godine u Splitu. |Ez a 2004. évi törvény.",
        "Okul II. Dünya Savaşı'nda 125. Cadde'de idi. |Onu Kraliçe II. Elizabeth açtı.",
        "It was in 1999. |Then he was 3. |She was 4. |Peter was 5. |I am 30. |Mary is not.",
        "It ended World War II. |Germany lost. |it was in 1945. |nobody forgot.",
        "Das ist die Route 99. |Autos fahren dort. |Der Wert ist 3,07. |Familien zahlen.",
    ],
)
def test_an_ordinal_goes_on_and_another_number_ends_its_sentence(marked):
    check(marked)


@pytest.mark.parametrize("date", ["das\n3. Schiff", "frühen\n20. Jahrhundert"])
def test_an_ordinal_that_starts_a_wrapped_line_is_not_an_item(date):
    text = f"Sie hatte lange gewartet und dachte an {date} und an den Hafen."
    assert split(textwrap.fill(" ".join(PROSE), 45) + f"\n\n{text}")[-1] == text


@pytest.mark.parametrize(
    "citation",
    [
        "[10]",
        "[10][11]",
        "[a]",
        "[citation needed]",
        "[1, 4–6]",
        "[p. 3]",
        "[2]:12–14",
        ":212",
        "²",
    ],
)
def test_a_citation_stays_with_the_stop_before_it(citation):
    check(f'It has a history.{citation} |Next came "peace."{citation} |Was it?{citation}')
    check(f"很久。{citation}|下一句。")


@pytest.mark.parametrize(
    "marked",
    [
        "It has a history. [10] [11] |Next came peace. [citation needed]",
        "It has a history.[10]|Next came peace.",
        "It is known. |[3] shows why. |[The] Senate agreed. |[Exit the cook.] |Good.",
        "Smith et al.[4] found it in the U.S.[5] and read rows?.[0] first.",
    ],
)
def test_other_brackets_are_told_from_citations(marked):
    check(marked)


@pytest.mark.parametrize("blank", ["\n\n", "\r\n\r\n", "\n \t\n", "\r\r", "\u2029"])
def test_a_blank_line_always_ends_a_sentence(blank):
    wrapped = textwrap.fill(" ".join(PROSE), 50)
    sentences = split(f"{wrapped} They all went to see old Mr.{blank}and so on.")
    assert collapsed(sentences) == [*PROSE, "They all went to see old Mr.", "and so on."]


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize(
    "lines",
    [
        [f"this is line number {number} of a file whose lines are alike" for number in range(50)],
        [f"is this line number {number} of a file that shouts!" for number in range(5)],
        [sentence.rstrip(".") for sentence in PROSE],
        [sentence.rstrip(".").lower() * 4 for sentence in PROSE[::3]],
        [sentence.rstrip("।") for sentence in HINDI],
        ["A heading that is about as long as the rest", "The body follows on the very next line."],
        ["milk", "eggs", "a loaf of bread."],
        ["def area(width, height):", "result = width * height", "return result"],
    ],
)
def test_unwrapped_lines_are_sentences_even_without_stops(lines, separator):
    assert split(separator.join(lines)) == lines


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("width", [30, 45, 60, 72])
@pytest.mark.parametrize("sentences", [PROSE, PROSE[:1], PROSE * 30, HINDI, HINDI[:2]])
def test_wrapped_lines_rejoin(sentences, width, newline):
    text = newline.join(textwrap.wrap(" ".join(sentences), width))
    assert collapsed(split(text)) == sentences


def test_prose_wrapped_at_changing_widths_rejoins():
    text = "\n\n".join(textwrap.fill(" ".join(PROSE), width) for width in [45, 60, 80] * 10)
    assert collapsed(split(text)) == PROSE * 30


def test_headings_and_items_in_wrapped_text_keep_their_lines():
    wrapped = textwrap.fill(" ".join(PROSE * 3), 60)
    items = ["- a ladder that is long enough to reach the highest window", "- a rope"]
    sentences = split("\n".join(["Chapter One", wrapped, *items]))
    assert collapsed(sentences) == ["Chapter One", *PROSE * 3, *items]


def test_a_short_paragraph_follows_its_neighbours_but_not_another_document():
    wrapped = textwrap.fill(" ".join(PROSE), 50)
    unsure = "Late in the afternoon they could finally make out\nNorth Point"
    assert split(f"{wrapped}\n\n{unsure}")[-1] == split(f"{unsure}\n\n{wrapped}")[0] == unsure
    assert split_all([wrapped, unsure])[1] == unsure.split("\n")
    margins = paragraph_margins(Ragged.from_texts([wrapped, unsure]))
    assert split_all([unsure], margins[1:]) == [[unsure]]


@pytest.mark.parametrize(("prose", "lists"), [(1, 1), (1, 40), (40, 1), (40, 40)])
def test_prose_rejoins_and_lists_do_not_however_much_there_is_of_each(prose, lists):
    items = [
        "a ladder",
        "two ropes of the kind that the cook likes",
        "salt and flour for a week",
    ] * 2
    parts = [textwrap.fill(" ".join(PROSE), 72)] * prose + ["\n".join(items)] * lists
    assert collapsed(split("\n\n".join(parts * 3))) == (PROSE * prose + items * lists) * 3


def test_prose_and_a_list_need_no_blank_line_between_them():
    items = [f"Crate {number} of salt{' and flour' * (number % 5)}" for number in range(300)]
    text = "\n".join([textwrap.fill(" ".join(PROSE * 30), 72), *items])
    assert collapsed(split(text)) == PROSE * 30 + items


def test_documents_without_text_have_no_sentences():
    assert split_all(["", " \n\u3000", "a", ""]) == [[], [], ["a"], []]
    assert split_all([]) == []


def test_white_space_is_exactly_unicodes():
    kinds = character_kinds()
    everything = "".join(map(chr, range(len(kinds))))
    ours = "".join(map(chr, np.flatnonzero(kinds & punctuation.WHITE)))
    assert ours == "".join(WHITE_SPACE.findall(everything))


def test_the_wide_search_finds_every_stop_and_break():
    for code_point in np.flatnonzero(character_kinds() & (punctuation.STOP | punctuation.BREAK)):
        assert len(split(f"First{chr(code_point)} Second{' word' * 20}")) == 2, hex(code_point)


def test_listed_words_are_within_reach():
    assert max(len(word.encode()) for word in word_roles()) < punctuation.LONGEST_WORD


@pytest.mark.parametrize(
    "unit",
    [".", ". ", " ", "\n", "a.", "a\n", "A. ", '."', ".[1", "। 1", "。a", "3. ", ".:1", ". [1]"],
)
def test_long_runs_lose_nothing(unit):
    text = unit * 1_000_000
    sentences, _ = split_sentences(Ragged.from_texts([text]))
    assert "".join(sentences.values.tobytes().decode().split()) == "".join(text.split())


def random_document(generator):
    words = "the of It The Reed river it I A b Mr etc U.S No 3 12 1999 IV Mai don't है डॉ के घर में"
    words = [*words.split(), "好", "と", "é", "𠀀", "१", "\x1c", "\x00", "long" * 15, "घर" * 9]
    marks = [*"....?!…।॥。．፡؟,\"'“”»«()[]{}-*_—🎉", "[1]", "...", " .", " ॥", "1.", "\ufe0f"]
    words += ["das", "am", "neuen", "und", "3.", "10.", "XVIII"]
    marks += [*":/²", ".[a]", ". [a b]", ".[A.]", ":12", f".[{'é' * 48}]"]
    gaps = [*" " * 12, "", "", "  ", "\xa0", "\n", "\r\n", "\n\n", "\r", "\x85", "\u2028", "\u2029"]
    if generator.random() < 0.5:
        parts = generator.choices(
            [words, words, marks, marks, gaps, gaps], k=generator.randrange(60)
        )
        return "".join(map(generator.choice, parts))
    tokens = [
        generator.choice(words) + generator.choice([*[""] * 6, ".", generator.choice(marks)])
        for _ in range(generator.randrange(80))
    ]
    return textwrap.fill(" ".join(tokens), generator.choice([20, 40, 44, 170]))


def test_random_text_splits_as_the_reference_does_and_loses_only_white_space():
    generator = random.Random(0)
    documents = [
        generator.choice(["\n", "\n\n"]).join(
            random_document(generator) for _ in range(generator.choice([1, 1, 2, 6]))
        )
        for _ in range(700)
    ]
    for document, ours in zip(documents, split_all(documents), strict=True):
        assert ours == split_text(document), document
        assert WHITE_SPACE.sub("", "".join(ours)) == WHITE_SPACE.sub("", document)
        assert all(s and not WHITE_SPACE.match(s) and not WHITE_SPACE.match(s[-1]) for s in ours)


def test_lf_and_crlf_give_the_same_sentences():
    generator = random.Random(1)
    texts = [random_document(generator).replace("\r", "") for _ in range(500)]
    with_crlf = split_all([text.replace("\n", "\r\n") for text in texts])
    with_lf = [[sentence.replace("\r", "") for sentence in document] for document in with_crlf]
    assert with_lf == split_all(texts)


def inner_boundaries(sentences):
    """Place each boundary by the number of characters before it that are not white space."""
    lengths = [len(WHITE_SPACE.sub("", sentence)) for sentence in sentences]
    return set(itertools.accumulate(lengths[:-1]))


@pytest.mark.parametrize(("treebank", "least"), [("en_ewt", 0.857), ("hi_pud", 0.99)])
def test_boundaries_agree_with_universal_dependencies(shared_data, treebank, least):
    path = shared_data / "conformance" / "ud" / f"{treebank}-ud-test.jsonl"
    paragraphs = [json.loads(line) for line in path.read_bytes().splitlines()]
    found = map(inner_boundaries, split_all([row["text"] for row in paragraphs]))
    pairs = list(
        zip(found, (inner_boundaries(row["sentences"]) for row in paragraphs), strict=True)
    )
    f1 = 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    assert f1 >= least
