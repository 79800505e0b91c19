"""Every setting, with its type, its limits and the value that it has unless a preset sets it."""

import datetime
import functools
import re
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec

from beamtok.configs.conditions import Condition, parse_condition
from beamtok.configs.patterns import PATTERNS
from beamtok.configs.scripts import script_name

UnicodeForm = Literal["nfc", "nfkc", "none"]
Whitespace = Literal["all", "horizontal", "none"]
Documents = Literal["line", "paragraph", "file"]
InputFormat = Literal[
    "text", "jsonl", "json", "parquet", "arrow", "csv", "tsv", "wet", "fasta", "fastq"
]
OutputFormat = Literal["parquet", "text", "megatron"]
Overflow = Literal["split", "truncate", "drop"]
TrainOn = Literal["all", "last"]
Pack = Literal["concat", "best-fit"]
AlphabetKind = Literal["bytes", "ordered-bytes", "characters", "clusters"]
ModelKind = Literal["bpe", "unigram"]
Mask = Literal["special_tokens_mask", "token_type_ids"]

MAX_VOCABULARY = 2_000_000
MAX_REPEATS = 1000
SHARE_ROUNDING = 0.0101  # Shares may miss a sum of 1 by this much, as three of 0.33 do.

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class Only(frozenset[str]):
    """Marks a setting that bears on only these of the jobs "prepare", "count" and "tokenize"."""


_ROWS, _WORDS = Only({"prepare", "tokenize"}), Only({"prepare", "count"})
_GROUPS, _TOKENS, _TRAINING = Only({"count", "tokenize"}), Only({"tokenize"}), Only()


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out when settings are saved, so none may ever change. Presets may."""

    def canonical(self) -> Self:
        """Make equal settings save alike: msgspec omits a default, but not what only equals it."""
        blank, changed = type(self)(), {}
        for name in self.__struct_fields__:
            if (value := getattr(self, name)) != getattr(blank, name):
                changed[name] = value.canonical() if isinstance(value, Section) else value
        return type(self)(**changed)

    def for_job(self, job: str) -> Self:
        """Keep only the settings that bear on a job, so that changing others redoes nothing."""
        kept = {}
        for name, kind in type(self).__annotations__.items():
            marks = [each for each in getattr(kind, "__metadata__", ()) if isinstance(each, Only)]
            if all(job in jobs for jobs in marks):
                value = getattr(self, name)
                kept[name] = value.for_job(job) if isinstance(value, Section) else value
        return type(self)(**kept)


class Input(Section, frozen=True):
    format: InputFormat | None = None  # By each file's suffix.
    documents: Documents = "line"
    code_documents: Documents = "file"  # In source and Markdown files.
    text_field: _Name = "text"
    id_field: Annotated[_Name, _ROWS] = "id"
    encoding: _Name = "utf-8"
    delimiter: Annotated[str, msgspec.Meta(min_length=1, max_length=1)] | None = None
    quoting: bool = True
    quoted_tsv: bool = False  # Else a TSV file's rows must show that its cells are quoted.
    keep_columns: Annotated[tuple[_Name, ...], _ROWS] = ()
    pair_field: _Name | None = None
    chat: bool = False
    messages_field: _Name = "messages"
    prompt_field: _Name = "prompt"
    completion_field: _Name = "completion"
    preference: bool | None = None  # As the first records suggest.
    group_by: Annotated[_Name | None, _GROUPS] = None
    group_by_input: Annotated[bool, _GROUPS] = False
    where: tuple[_Name, ...] = ()
    dedup: bool = False

    def __post_init__(self) -> None:
        if self.chat and self.pair_field:
            raise ValueError("records are either chats or pairs: leave out chat or pair_field")
        if self.group_by and self.group_by_input:
            raise ValueError("group either by a field or by input, not both")

    @property
    def is_grouped(self) -> bool:
        return bool(self.group_by or self.group_by_input)

    @property
    def conditions(self) -> list[Condition]:
        return list(map(parse_condition, self.where))


class Chats(Section, frozen=True):
    train_on: TrainOn = "all"
    template_vars: dict[str, Any] = {}
    date: datetime.date = datetime.date(2025, 1, 1)

    def __post_init__(self) -> None:
        if ours := self.template_vars.keys() & {"messages", "add_generation_prompt"}:
            raise ValueError(f"{min(ours)} is not a variable that can be set")


class Prepare(Section, frozen=True):
    sentences: bool = False
    unicode: UnicodeForm = "none"
    whitespace: Whitespace = "none"


class Words(Section, frozen=True):
    pattern: _Name | tuple[_Name, ...] = "gpt2"  # Several split one another's words, in turn.
    prefix_space: bool = False
    phrases: bool = False  # Count runs of words, as superwords need. `model.superwords` implies it.
    scripts: tuple[_Name, ...] = ()  # That an extension is for. Their marks count as letters.

    def __post_init__(self) -> None:
        if not self.pattern:
            raise ValueError("give at least one pattern")
        if self.scripts:
            names = tuple(sorted(set(map(script_name, self.scripts))))
            msgspec.structs.force_setattr(self, "scripts", names)

    @property
    def patterns(self) -> tuple[str, ...]:
        given = (self.pattern,) if isinstance(self.pattern, str) else self.pattern
        return tuple(PATTERNS.get(pattern, pattern) for pattern in given)


class WholeWords(Section, frozen=True):
    """Words that get an id of their own before any merge is learned."""

    include: tuple[_Name, ...] = ()
    most: _Count = 0
    share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0  # Of the vocabulary, at most.
    min_count: _Count = 0


class Model(Section, frozen=True):
    kind: ModelKind = "bpe"
    vocab_size: Annotated[int, msgspec.Meta(ge=1, le=MAX_VOCABULARY)] = 32_000
    multiple_of: Annotated[int, msgspec.Meta(ge=1, le=65_536)] = 1
    min_frequency: _Count = 0
    max_token_length: Annotated[int, msgspec.Meta(ge=2)] | None = None
    max_word_bytes: Annotated[int, msgspec.Meta(ge=1, le=500_000_000)] = 64_000_000
    alphabet: AlphabetKind = "bytes"
    space_token: _Name | None = None
    upper_token: _Name | None = None
    end_of_word: _Name | None = None
    whole_words: WholeWords = WholeWords()
    target_compression: Annotated[float, msgspec.Meta(gt=0)] | None = None
    stop_at_target: bool = False
    superwords: Annotated[int, msgspec.Meta(ge=0, le=MAX_VOCABULARY)] = 0

    def __post_init__(self) -> None:
        marked = self.space_token or self.upper_token or self.end_of_word
        if self.alphabet.endswith("bytes") and (marked or self.whole_words != WholeWords()):
            raise ValueError('markers and whole words need alphabet = "characters" or "clusters"')
        if self.upper_token and not self.end_of_word:
            raise ValueError("upper_token needs end_of_word, which ends a run of capitals")
        if self.stop_at_target and not self.target_compression:
            raise ValueError("stop_at_target needs target_compression")
        if self.kind == "unigram" and self.alphabet != "bytes":
            raise ValueError("a unigram model has its own alphabet: use bytelevel or lossless")

    @property
    def rounded_size(self) -> int:
        return self.vocab_size + -self.vocab_size % self.multiple_of


class Mixture(Section, frozen=True):
    """How much each folder of counts, or each group, weighs in training."""

    weights: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e30)]] = {}
    temperature: Annotated[float, msgspec.Meta(gt=0, le=100)] = 1.0
    parity: str = ""  # The path of parallel text.
    ratios: dict[str, Annotated[float, msgspec.Meta(gt=0, le=1e30)]] = {}
    parity_after: _Count = 0  # Ordinary merges.

    @property
    def has_parity(self) -> bool:
        return bool(self.parity or self.ratios)


class Special(Section, frozen=True):
    tokens: tuple[_Name, ...] = ()
    added: tuple[_Name, ...] = ()  # Ordinary tokens: read in any text, and never skipped.
    pad: _Name | None = None
    unk: _Name | None = None
    bos: _Name | None = None
    eos: _Name | None = None
    mask: _Name | None = None
    single: str = "$A"
    pair: str = "$A $B"
    chat_template: str | None = None

    def __post_init__(self) -> None:
        for template, texts in ((self.single, ["$A"]), (self.pair, ["$A", "$B"])):
            if [piece for piece in template.split() if piece not in self.tokens] != texts:
                wanted = " and then ".join(texts)
                raise ValueError(f"{template!r} must hold {wanted}, and otherwise only `tokens`")
        for role, token in self.roles.items():
            if token not in self.tokens:
                raise ValueError(f"{role} = {token!r} is not one of `tokens`")
        if short := [token for token in self.all_tokens if len(token) == 1]:
            raise ValueError(f"the token {short[0]!r} must be longer than one character")
        if both := set(self.tokens) & set(self.added):
            raise ValueError(
                f"{min(both)!r} is a special token, so it cannot also be an ordinary one"
            )

    @property
    def all_tokens(self) -> tuple[str, ...]:
        """The special tokens and then the ordinary added ones, in the order of their ids."""
        return tuple(dict.fromkeys([*self.tokens, *self.added]))

    @property
    def roles(self) -> dict[str, str]:
        named = {role: getattr(self, role) for role in ("pad", "unk", "bos", "eos", "mask")}
        return {role: token for role, token in named.items() if token}


class Dna(Section, frozen=True):
    k: Annotated[int, msgspec.Meta(ge=1, le=10)] = 6
    auto_tags: bool = False
    window: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 8190  # In k-mers; 8,192 with tags.


class Output(Section, frozen=True):
    format: Annotated[OutputFormat, _ROWS] = "parquet"
    bos: Annotated[bool | None, _TOKENS] = None  # As the tokenizer's template has it.
    eos: Annotated[bool | None, _TOKENS] = None
    allow_special: Annotated[bool, _TOKENS] = False
    masks: Annotated[tuple[Mask, ...], _TOKENS] = ()
    max_length: Annotated[Annotated[int, msgspec.Meta(ge=1, le=16_777_216)] | None, _TOKENS] = None
    overflow: Annotated[Overflow, _TOKENS] = "split"
    stride: Annotated[_Count, _TOKENS] = 0
    pad: Annotated[bool, _TOKENS] = False
    pack: Annotated[Pack | None, _TOKENS] = None
    splits: Annotated[dict[str, Annotated[float, msgspec.Meta(gt=0, lt=1)]], _ROWS] = {}
    shuffle: Annotated[Annotated[int, msgspec.Meta(ge=0)] | None, _ROWS] = None
    shard_mb: Annotated[float, msgspec.Meta(ge=0.001, le=1024)] = 32.0  # Of input, for each shard.
    tokens: Annotated[Annotated[int, msgspec.Meta(ge=1, le=10**15)] | None, _TOKENS] = None
    shares: Annotated[dict[str, Annotated[float, msgspec.Meta(ge=0)]], _TOKENS] = {}
    max_repeats: Annotated[int, msgspec.Meta(ge=1, le=MAX_REPEATS), _TOKENS] = 1

    def __post_init__(self) -> None:
        truncates = self.overflow != "split"
        if not self.max_length and (self.pad or self.pack or self.stride or truncates):
            raise ValueError("padding, packing, a stride and --overflow need --max-length")
        if self.stride and (self.pack or truncates):
            raise ValueError("a stride is only for rows that are split")
        if self.format == "megatron" and (self.pad or self.pack or self.masks):
            raise ValueError(
                "Megatron's files hold only ids, and it packs them itself: use Parquet for these"
            )
        if not self.tokens and (self.shares or self.max_repeats > 1):
            raise ValueError("--share and --max-repeats need a budget: give --tokens")
        if (total := sum(self.shares.values())) > 1 + SHARE_ROUNDING:
            raise ValueError(
                f"the shares add up to {total:g}, which is over 1: write each as 0.8 or 80%"
            )
        if sum(self.splits.values()) >= 1:
            raise ValueError("train gets the rest, so the other splits must leave it a share")
        if "train" in self.splits or not all(map(self.is_split_name, self.splits)):
            raise ValueError("a split's name is letters, digits and _, and not train or all")

    @staticmethod
    def is_split_name(name: str) -> bool:
        return name != "all" and bool(re.fullmatch(r"\w+", name, re.ASCII))

    @property
    def shard_bytes(self) -> int:
        return int(self.shard_mb * 2**20)


class Layers(NamedTuple):
    """What settings were made of."""

    start: str | Config | None  # A preset's name, other settings, or None for the default preset.
    given: dict[str, Any]  # What the user's files and options said, as in a TOML file.


class Config(Section, frozen=True, dict=True):
    input: Input = Input()
    prepare: Prepare = Prepare()
    words: Annotated[Words, _WORDS] = Words()
    model: Annotated[Model, _TRAINING] = Model()
    mixture: Annotated[Mixture, _TRAINING] = msgspec.field(default_factory=Mixture)
    special: Annotated[Special, _TRAINING] = Special()
    dna: Dna | None = None
    chats: Annotated[Chats, _TOKENS] = Chats()
    output: Output = msgspec.field(default_factory=Output)

    def __post_init__(self) -> None:
        markers = [self.model.space_token, self.model.upper_token, self.model.end_of_word]
        names = [*filter(None, markers), *self.special.all_tokens]
        if len(set(names)) < len(names):
            raise ValueError("each marker needs a name that no other marker or special token has")

    @property
    def needs_survey(self) -> bool:
        """Tell whether the fate of a document depends on the other documents."""
        return self.input.dedup or bool(self.output.tokens)

    @property
    def selects(self) -> bool:
        return self.needs_survey or bool(self.input.where)

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, msgspec.structs.astuple(self), vars(self)  # With its layers.

    @functools.cached_property
    def layers(self) -> Layers:
        """`load_config` fills this in. It is neither saved nor compared."""
        return Layers(msgspec.structs.replace(self), {})
