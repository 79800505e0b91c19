"""Running a chat template as `transformers` does, and watching which message it is writing.

The messages are left as they are. It is the template that is changed: each of its loops also writes
a mark whenever it moves on to a message. The marks are lone surrogates, which no text can hold.
"""

import dataclasses
import datetime
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
import jinja2.sandbox
from jinja2 import nodes

from beamtok.chats import Message
from beamtok.errors import UsageError

Span = tuple[int, int]

_LOOP, _END_LOOP, _ASSISTANT, _CONTEXT, _GENERATION, _END_GENERATION = map(
    chr, range(0xD800, 0xD806)
)
_MARK = re.compile(f"([{_LOOP}-{_END_GENERATION}])")
# What these write may be trimmed or tested before it is output, which a mark would disturb.
_BUFFERS = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock)
REMEDY = "give a --chat-template that has {% generation %} tags"
_DICT_ATTRIBUTES = frozenset(dir(dict))


class UnusableChat(Exception):
    """The assistant's turns cannot be told from the rest."""


@dataclasses.dataclass
class Turn:
    """What the template wrote for one message."""

    is_assistant: bool
    spans: list[Span]  # One more, perhaps empty, after any message within it, such as a tool's.


class Trace(NamedTuple):
    text: str
    turns: list[Turn]
    generated: list[Span]  # Within `{% generation %}`.


class ChatTemplate:
    """Its methods raise whatever the template raises."""

    def __init__(self, source: str, date: datetime.date) -> None:
        environment = _Sandbox(date)
        try:
            plain, traced = environment.parse(source), environment.parse(source)
            self.names = {name.name for name in plain.find_all(nodes.Name)}
            self.has_generation_tags = bool(list(_generation_marks(plain)))
            self._buffers_marks = any(
                any(_generation_marks(each)) for each in plain.find_all(_BUFFERS)
            )
            for mark in _generation_marks(plain):
                mark.data = ""
            _mark_loops(traced)
            self._plain = environment.from_string(plain)
            traced.set_environment(environment)
            self._traced = environment.from_string(traced)
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(
                f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}. "
                "Give another with --chat-template."
            ) from error
        if "messages" not in self.names:
            raise UsageError(
                f"The chat template never reads `messages`. It starts with {source[:40]!r}. Give the "
                "text of a Jinja template."
            )
        for template in (self._plain, self._traced):  # Copying a ChainMap would slow each render.
            template.globals = dict(template.globals)

    def render(self, messages: list[Message], variables: Mapping[str, Any]) -> str:
        return self._plain.render(variables, messages=messages)

    def trace(self, messages: list[Message], variables: Mapping[str, Any]) -> Trace:
        trace = _read_marks(self._traced.render(variables, messages=messages))
        if self._buffers_marks and trace.text != self.render(messages, variables):
            raise UnusableChat("the template reworks the text of a {% generation %} block")
        return trace

    def trace_by_prefixes(self, messages: list[Message], variables: Mapping[str, Any]) -> Trace:
        """Render ever more of the messages. This is slow, but needs no loop to watch."""
        text, turns, start = self.render(messages, variables), [], 0
        for count, message in enumerate(messages, 1):
            if message["role"] == "system":  # Many templates write it with the next message.
                continue
            so_far = self.render(messages[:count], variables)
            if not text.startswith(so_far) or len(so_far) < start:
                raise UnusableChat(
                    f"the template writes a message differently once others follow; {REMEDY}"
                )
            turns.append(Turn(message["role"] == "assistant", [(start, len(so_far))]))
            start = len(so_far)
        return Trace(text, turns, [])


def _read_marks(marked: str) -> Trace:
    pieces = _MARK.split(marked)
    turns: list[Turn] = []
    around_loops: list[Turn | None] = []
    generated, turn, position, opened = [], None, len(pieces[0]), 0
    for mark, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        if mark == _LOOP:
            around_loops.append(turn)
        elif mark == _END_LOOP:
            turn = around_loops.pop()
        elif mark == _GENERATION:
            opened = position
        elif mark == _END_GENERATION:
            generated.append((opened, position))
        elif mark == _ASSISTANT and around_loops[-1]:  # Such as to look up the name of a tool.
            turn = around_loops[-1]
        else:
            turn = Turn(mark == _ASSISTANT, [])
        start, position = position, position + len(piece)
        if not turn or not (piece or (mark == _END_LOOP and turn.spans)):
            continue
        if not turn.spans:
            turns.append(turn)
        elif turn.spans[-1][1] == start:
            start = turn.spans.pop()[0]
        turn.spans.append((start, position))
    text = "".join(pieces[::2])
    # A loop that only searches the messages may still write its indentation.
    turns = [each for each in turns if not text[each.spans[0][0] : each.spans[-1][1]].isspace()]
    return Trace(text, turns, generated)


def _mark_loops(parent: nodes.Node) -> None:
    for child in parent.iter_child_nodes():
        if not isinstance(child, _BUFFERS):
            _mark_loops(child)
    for field, statements in list(parent.iter_fields(only=("body", "else_"))):
        setattr(parent, field, [each for statement in statements for each in _marked(statement)])


def _marked(statement: nodes.Node) -> list[nodes.Node]:
    if not isinstance(statement, nodes.For) or not statement.find(nodes.Output):
        return [statement]
    item = statement.target
    while isinstance(item, nodes.Tuple):  # Such as a number and its message.
        item = item.items[-1]
    assert isinstance(item, nodes.Name)
    item = nodes.Name(item.name, "load")
    lists = [  # A loop over numbers gets at its message as `messages[number]`.
        nodes.Name(each.node.name, "load")
        for each in statement.find_all(nodes.Getitem)
        if isinstance(each.node, nodes.Name) and each.arg == item
    ]
    mark = nodes.Filter(item, "_mark", lists[:1], [], None, None)
    statement.body.insert(0, nodes.Output([mark]).set_lineno(statement.lineno))
    return [_writing(_LOOP, statement.lineno), statement, _writing(_END_LOOP, statement.lineno)]


def _mark(item: Any, sequence: Any = None) -> str:
    if isinstance(item, int) and isinstance(sequence, list) and item < len(sequence):
        item = sequence[item]
    if not isinstance(item, dict) or "role" not in item:
        return ""
    return _ASSISTANT if item["role"] == "assistant" else _CONTEXT


def _writing(mark: str, line: int) -> nodes.Node:
    return nodes.Output([nodes.TemplateData(mark)]).set_lineno(line)


def _generation_marks(tree: nodes.Node) -> Iterator[nodes.TemplateData]:
    texts = tree.find_all(nodes.TemplateData)
    return (text for text in texts if text.data in (_GENERATION, _END_GENERATION))


class _Generation(jinja2.ext.Extension):
    """Reads `{% generation %}`, with which a template can say itself what the assistant writes."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        # In `transformers` the block is a macro, so what it sets does not outlast it.
        return nodes.Scope([_writing(_GENERATION, line), *body, _writing(_END_GENERATION, line)])


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """Has the globals and filters of `transformers`, but a clock that stands still."""

    def __init__(self, date: datetime.date) -> None:
        extensions = [jinja2.ext.loopcontrols, _Generation]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self._known_safe: set[tuple[type, str]] = set()
        self.filters |= {"tojson": _to_json, "_mark": _mark}
        self.globals |= {
            "raise_exception": _refuse,
            "strftime_now": lambda format: date.strftime(format),
            "dict": _DictMaker(),
            "namespace": _Namespace,
        }

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja gets to a message's field only after an exception, which takes far longer.
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """For an instance the answer depends only on its type, and is slow to work out."""
        if (type(obj), attr) in self._known_safe:
            return True
        is_safe = super().is_safe_attribute(obj, attr, value)
        if is_safe and not isinstance(obj, type):
            self._known_safe.add((type(obj), attr))
        return is_safe


class _DictMaker:
    """Stands in for the class, whose unbound methods would let a template change any dict."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *pairs: Any, **items: Any) -> dict[Any, Any]:
        return dict(*pairs, **items)


class _Namespace(jinja2.utils.Namespace):
    """Keeps a template from planting the attributes by which Python calls an object's hooks."""

    def __init__(self, /, *pairs: Any, **items: Any) -> None:
        jinja2.utils.Namespace.__init__(self)
        for name, value in dict(*pairs, **items).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"a namespace cannot have the attribute {name}")
        jinja2.utils.Namespace.__setitem__(self, name, value)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
