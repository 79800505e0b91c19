"""Finding what the assistant writes in a rendered chat.

A trace says what the template wrote for each message. Of the assistant's, the header is not the
model's to write, and the token that closes its turn may have been left to the next message. Both are
learned from made-up chats, which also prove that this template can be followed at all.
"""

import bisect
import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from beamtok.chats import Message
from beamtok.rows.chat import dialect as made_up
from beamtok.rows.chat.dialect import Dialect, plain_chat, says, tool_chat
from beamtok.rows.chat.template import REMEDY, ChatTemplate, Span, Trace, Turn, UnusableChat

_TAG = re.compile(r"\s*(?:<[^<>\s]+>|\[[^\[\]\s]+\])")
_TAG_WORD_OR_SIGN = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]|\w+|.", re.DOTALL)

_Tracer = Callable[[list[Message], Mapping[str, Any]], Trace]


class TurnFinder:
    def __init__(self, template: ChatTemplate, variables: Mapping[str, Any]) -> None:
        self._template, self._variables = template, variables
        self.dialect = Dialect(template, variables)
        self._tracer: _Tracer = template.trace
        self._headers: list[re.Pattern[str]] = []
        self._has_closer, self._trailer = True, ""
        self._follows_chats = self._follows_tools = template.has_generation_tags
        if template.has_generation_tags:
            return
        for self._tracer in (template.trace, template.trace_by_prefixes):
            with contextlib.suppress(Exception):  # A template can raise anything.
                self._study()
                self._follows_chats = all(map(self._is_followed, _plain_chats()))
                self._follows_tools = all(map(self._is_followed, _tool_chats()))
            if self._follows_chats:
                break

    def find(
        self, messages: list[Message], variables: Mapping[str, Any], learned: Sequence[bool]
    ) -> tuple[str, list[Span]]:
        """Return the text, and the spans to learn. `learned` has a flag for each assistant message."""
        if not self._follows_chats:
            self._template.render(messages, variables)  # Its own error would say more.
            raise UnusableChat(f"the assistant's turns cannot be found in this template; {REMEDY}")
        if not self._template.has_generation_tags and any(
            "tool_responses" in each or ("tool_calls" in each and not self._follows_tools)
            for each in messages
        ):
            raise UnusableChat(f"tools' replies cannot be told from the assistant's text; {REMEDY}")
        trace = self._tracer(messages, variables)
        turns = [turn for turn in trace.turns if turn.is_assistant]
        if self._template.has_generation_tags and all(learned):
            return trace.text, trace.generated
        if len(turns) != len(learned) and not (all(learned) and 0 < len(turns) < len(learned)):
            raise UnusableChat(
                f"the template makes {len(turns)} turns of the assistant's {len(learned)} messages"
            )
        if self._template.has_generation_tags:
            starts = [turn.spans[0][0] for turn in turns]
            flags = [False, *learned]
            return trace.text, [at for at in trace.generated if flags[bisect.bisect(starts, at[0])]]
        chosen = (turn for turn, is_learned in zip(turns, learned, strict=False) if is_learned)
        return trace.text, [span for turn in chosen for span in self._written(turn, trace)]

    def _written(self, turn: Turn, trace: Trace) -> Iterator[Span]:
        """Yield the parts of a turn that the model itself writes."""
        text = trace.text
        for number, (start, end) in enumerate(turn.spans, 1):
            if number == 1:
                headers = (header.match(text, start, end) for header in self._headers)
                start = max((header.end() for header in headers if header), default=start)
            is_interrupted = number < len(turn.spans)
            if not is_interrupted and text.endswith(self._trailer, start, end):
                end -= len(self._trailer)
            if is_interrupted or not self._has_closer:
                # The model stops by writing the tag that opens the next message, as GLM does.
                end = tag.end() if (tag := _TAG.match(text, end)) else end
            elif turn is trace.turns[-1] and text[end:].strip() == self._variables.get("eos_token"):
                end = len(text.rstrip())
            else:
                end = start + len(text[start:end].rstrip())
            if start < end:
                yield start, end

    def _study(self) -> None:
        plain = self._trace(plain_chat())
        answer = next(turn for turn in plain.turns if turn.is_assistant)
        end, at = answer.spans[0][1], plain.text.index(made_up.ANSWER)
        self._headers = [_any_start_of(self._header(plain_chat()[:2], made_up.ANSWER))]
        with contextlib.suppress(Exception):
            self._headers.append(_any_start_of(self._header(tool_chat(), made_up.LAST_ANSWER)))

        # Some templates open the user's next message as they close the assistant's.
        tail = plain.text[at + len(made_up.ANSWER) : end]
        closer = tail
        if not plain.text[end : plain.text.index(made_up.NEXT_QUESTION)].strip():
            closer = tag[0] if (tag := _TAG.match(tail)) else tail[: len(tail) - len(tail.lstrip())]
        elif eos := self._variables.get("eos_token"):
            closer = "".join(tail.partition(eos)[:2])
        self._has_closer, self._trailer = bool(closer.strip()), tail[len(closer) :]

    def _header(self, chat: list[Message], answer: str) -> str:
        """Return the text that prompts the last message, from where that message's turn starts."""
        whole, before = self._trace(chat), self._trace(chat[:-1])
        start = whole.turns[-1].spans[0][0]
        lead = whole.text[start : whole.text.index(answer)]
        variables = {**self._variables, "add_generation_prompt": True}
        prompted = self._template.render(self.dialect.made_up(chat[:-1]), variables)
        end_before = max(turn.spans[-1][1] for turn in before.turns)
        prompt = prompted[end_before:] if prompted.startswith(before.text[:end_before]) else ""
        if not prompt.strip():
            return lead
        # Part of the prompt may have been written with the message before.
        written = (
            whole.text[end_before:start] if whole.text[:end_before] == prompted[:end_before] else ""
        )
        header = prompt.removeprefix(written)
        shared = _any_start_of(header).match(lead)
        rest = lead[shared.end() if shared else 0 :]
        # They may differ from a tag on, such as one that opens reasoning. Else ignore the prompt.
        is_guide = lead.strip().startswith(header.strip()) or not rest.strip()
        return header if is_guide or (shared and _TAG.match(rest)) else lead

    def _is_followed(self, chat: list[Message]) -> bool:
        """Tell whether each message's text is on its own side of the mask, if the chat is allowed."""
        messages = self.dialect.made_up(chat)
        try:
            self._template.render(messages, self._variables)
        except Exception:
            return True
        trace = self._tracer(messages, self._variables)
        spans = (
            at for turn in trace.turns if turn.is_assistant for at in self._written(turn, trace)
        )
        learned = " ".join(trace.text[start:end] for start, end in spans)
        return not any(text in learned for text in made_up.CONTEXT_TEXTS) and all(
            learned.count(text) == trace.text.count(text) for text in made_up.ASSISTANT_TEXTS
        )

    def _trace(self, chat: list[Message]) -> Trace:
        return self._tracer(self.dialect.made_up(chat), self._variables)


def is_closing(text: str) -> bool:
    """Tell whether text after a turn is at most its closing tag, and not the header of another."""
    return not text.strip() or bool(_TAG.fullmatch(text.rstrip()))


def _plain_chats() -> list[list[Message]]:
    *opening, answer = plain_chat()
    thinking = [*opening, answer | {"reasoning_content": made_up.THOUGHT}]
    return [plain_chat()[:2], opening, thinking, [says("system", made_up.ORDERS), *plain_chat()]]


def _tool_chats() -> list[list[Message]]:
    return [tool_chat(), tool_chat()[:2], tool_chat(made_up.ANSWER) + plain_chat()[2:]]


def _any_start_of(header: str) -> re.Pattern[str]:
    """Match as much of a header as there is, but never half of a tag or a word."""
    steps = [re.escape(step) for step in _TAG_WORD_OR_SIGN.findall(header.lstrip())] or ["(?!)"]
    optional = "".join(f"(?:{step}" for step in steps[1:]) + ")?" * len(steps[1:])
    return re.compile(rf"\s*{steps[0]}{optional}")
