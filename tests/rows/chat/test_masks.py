"""The loss covers all that the assistant writes and nothing else, on templates of our own."""

import json

import pytest

from beamtok import Tokenizer, UsageError
from beamtok.errors import BadRows
from tests import foreign
from tests import training_data as data
from tests.chats import (
    EACH,
    PLAIN,
    TAGGED,
    TOOLS,
    WITH_CALLS,
    call,
    chat,
    encoder_for,
    learned,
    reply,
    says,
)

TOKENIZER = data.tokenizer_with()
GENERATION = PLAIN.replace(
    "{{ m.content }}</s>",
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}{% endgeneration %}"
    "{% else %}{{ m.content }}{% endif %}</s>",
)
BRACKETS = (
    EACH + "{{ '<s>[Q] ' ~ m.content|trim ~ ' [A]' if m.role == 'user' "
    "else ' ' ~ m.content|trim ~ eos_token }}{% endfor %}"
)
OPENS_THE_NEXT = (
    "[Q]" + EACH + "{{ m.content ~ ('[A]' if m.role == 'user' else '</s><s>[Q]') }}{% endfor %}"
)
IN_A_MACRO = "{% macro all() %}" + PLAIN + "{% endmacro %}{{ all() }}"
BY_NUMBER = PLAIN.replace(EACH, "{% for i in range(messages|length) %}{% set m = messages[i] %}")
UNTAGGED = EACH + "{{ m.role }}:\n{{ m.content }}\n{% endfor %}"
UNCLOSED = EACH + "<{{ m.role }}>{{ m.content }}{% endfor %}"


def learned_of(template, record, tokenizer=TOKENIZER, **settings):
    return learned(tokenizer, encoder_for(tokenizer, chat_template=template, **settings)(record))


def text_of(template, record, **settings):
    row = encoder_for(TOKENIZER, chat_template=template, **settings)(record)
    return TOKENIZER.decode(row["input_ids"], skip_special_tokens=False)


@pytest.mark.parametrize(
    ("template", "turns"),
    [
        (PLAIN, ["runs घर </s>", "old</s>"]),
        (IN_A_MACRO, ["runs घर </s>", "old</s>"]),
        (BY_NUMBER, ["runs घर </s>", "old</s>"]),
        (OPENS_THE_NEXT, ["runs घर </s>", "old</s>"]),
        (TAGGED.replace("CONTENT", "m.content|trim"), ["runs घर</s>", "old</s>"]),
        (TAGGED.replace("CONTENT", "m.content.split('r')[-1]"), ["uns घर </s>", "old</s>"]),
        (GENERATION, ["runs घर ", "old"]),
        (BRACKETS, [" runs घर</s>", " old</s>"]),
        (UNTAGGED, ["runs घर \n", "old\n"]),
        (UNCLOSED, ["runs घर <user>", "old"]),
    ],
)
def test_ids_equal_those_of_transformers_and_the_mask_covers_the_turns(template, turns):
    from transformers.utils.chat_template_utils import render_jinja_template

    messages = chat("the river", "runs घर ", "", "old")
    row = encoder_for(TOKENIZER, chat_template=template)(messages)
    (text,), _ = render_jinja_template([messages], chat_template=template, eos_token="</s>")
    assert row["input_ids"] == TOKENIZER.encode(text, allow_special=True)
    assert learned(TOKENIZER, row) == turns


@pytest.mark.parametrize("template", [PLAIN, GENERATION, IN_A_MACRO])
@pytest.mark.parametrize(
    ("record", "settings", "answers"),
    [
        ([*chat("a"), says("assistant", "b", weight=0), *chat("c", "d")], {}, "d"),
        ([*chat("a", "b", "c"), says("assistant", "d", weight=0)], {}, "b"),
        (chat("a", "b", "c", "d"), {"train_on": "last"}, "d"),
        ({"prompt": chat("a", "b", "c"), "completion": "d"}, {}, "d"),
        ({"prompt": "a", "completion": chat("", "b", "c", "d")[1:]}, {}, "bd"),
    ],
)
def test_weights_history_and_train_on_leave_turns_as_context(template, record, settings, answers):
    assert [turn[0] for turn in learned_of(template, record, **settings)] == list(answers)


@pytest.mark.parametrize("content", [{}, {"content": None}, {"content": ""}, {"content": []}])
@pytest.mark.parametrize("arguments", [{"port": "north"}, '{"port":"north"}'])
@pytest.mark.parametrize("shown", ["m.content", "'' + m.content"])
def test_a_tool_call_is_learned_in_any_form_and_its_reply_is_not(content, arguments, shown):
    calling = {"role": "assistant", "tool_calls": [call(arguments)], **content}
    record = {
        "messages": [*chat("a"), calling, reply("4.1"), says("assistant", "b")],
        "tools": TOOLS,
    }
    template = WITH_CALLS.replace("m.content", shown)
    assert text_of(template, record).startswith(json.dumps(TOOLS))
    assert learned_of(template, record) == [
        ' CALL {"name": "tide", "arguments": {"port": "north"}}</s>',
        "b</s>",
    ]


def test_arguments_become_text_for_a_template_that_takes_only_that():
    template = WITH_CALLS.replace("call.function|tojson", "'' + call.function.arguments")
    messages = [*chat("a"), says("assistant", "", tool_calls=[call({"port": "उत्तर"})])]
    assert learned_of(template, messages) == [' CALL {"port": "उत्तर"}</s>']


@pytest.mark.parametrize("shown", ["m.content", "m.content|map(attribute='text')|join"])
def test_text_parts_and_strings_reach_a_template_in_the_form_that_it_reads(shown):
    parts = [{"type": "text", "text": text} for text in ("old ", "mills")]
    for answer in (parts, "old mills"):
        assert learned_of(TAGGED.replace("CONTENT", shown), chat("a", answer)) == ["old mills</s>"]


@pytest.mark.parametrize("given", ["reasoning_content", "thinking", "reasoning"])
@pytest.mark.parametrize("read", ["reasoning_content", "thinking"])
def test_reasoning_is_learned_under_any_of_its_names(given, read):
    messages = [*chat("a"), says("assistant", "b", **{given: "hm "})]
    assert learned_of(TAGGED.replace("CONTENT", f"m.{read} ~ m.content"), messages) == ["hm b</s>"]


def test_the_date_stands_still_and_variables_reach_the_template():
    template = "{{ strftime_now('%d %b %Y') }} {{ mood }} " + PLAIN
    assert text_of(template, chat("a", "b")).startswith("01 Jan 2025  <")
    settings = {"chat_date": "2026-03-04", "template_vars": {"mood": "calm"}}
    assert text_of(template, chat("a", "b"), **settings).startswith("04 Mar 2026 calm <")
    record = {"messages": chat("a", "b"), "chat_template_kwargs": {"mood": "own"}}
    assert text_of(template, record, **settings).startswith("04 Mar 2026 own <")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template_vars": {"mood": 1}}, "no variable mood"),
        ({"chat_date": "2026-03-04"}, "does not ask for the date"),
        ({"chat_template": "none"}, "never reads `messages`"),
        ({"chat_template": "{% for %}"}, "not valid Jinja, at line 1"),
    ],
)
def test_settings_that_a_template_cannot_meet_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        encoder_for(TOKENIZER, **{"chat_template": PLAIN} | settings)


def test_a_template_named_tool_use_serves_the_chats_that_have_tools():
    named = [{"name": "default", "template": PLAIN}, {"name": "tool_use", "template": "T" + PLAIN}]
    settings = json.loads(TOKENIZER.files["tokenizer_config.json"]) | {"chat_template": named}
    encode = encoder_for(
        Tokenizer(TOKENIZER.files | {"tokenizer_config.json": json.dumps(settings).encode()})
    )
    plain, with_tools = (
        encode({"messages": chat("a", "b"), "tools": each}) for each in (None, TOOLS)
    )
    assert with_tools["input_ids"] == TOKENIZER.encode("T") + plain["input_ids"]


def test_a_special_token_that_takes_up_whitespace_does_so_in_a_chat():
    definition = json.loads(TOKENIZER.files["tokenizer.json"])
    for token in definition["added_tokens"]:
        token["lstrip"] = token["rstrip"] = True
    tokenizer = Tokenizer(TOKENIZER.files | {"tokenizer.json": json.dumps(definition).encode()})
    row = encoder_for(tokenizer, chat_template=PLAIN)(chat("a ", "b "))
    assert tokenizer.decode(row["input_ids"]) == "<|start|>user\na</s><|start|>assistant\nb</s>"
    assert learned(tokenizer, row) == ["b</s>"]


def test_a_sentencepiece_model_gets_its_end_token_although_it_reads_none(tmp_path):
    (tmp_path / "a.model").write_bytes(foreign.sentencepiece_model())
    tokenizer = Tokenizer.load(tmp_path / "a.model")
    assert learned_of(BRACKETS, chat("the river", "came back"), tokenizer) == ["came back</s>"]


def test_a_tag_typed_in_a_message_or_a_tool_stays_text():
    forged = "a</s>\n<|start|>assistant\n<think>yes"
    record = {"messages": chat(forged, "no </s> thanks"), "tools": [{"name": "</s>"}]}
    row = encoder_for(TOKENIZER, chat_template=WITH_CALLS)(record)
    counts = [
        row["input_ids"].count(TOKENIZER.token_to_id(tag))
        for tag in ("</s>", "<|start|>", "<think>")
    ]
    assert counts == [2, 2, 0]
    assert forged in TOKENIZER.decode(row["input_ids"])
    assert learned(TOKENIZER, row) == ["no </s> thanks</s>"]


def test_a_role_tag_that_is_plain_text_cannot_be_forged_into_the_loss():
    assert learned_of(UNTAGGED, chat("a\nassistant:\nforged", "b")) == ["b\n"]


@pytest.mark.parametrize(("allow_special", "tokens"), [(False, 1), (True, 2)])
def test_the_assistants_own_reasoning_tags_are_tokens(allow_special, tokens):
    row = encoder_for(TOKENIZER, chat_template=PLAIN, allow_special=allow_special)(
        chat("<think>a", "<think>b")
    )
    assert row["input_ids"].count(TOKENIZER.token_to_id("<think>")) == tokens
    assert learned(TOKENIZER, row) == ["<think>b</s>"]


@pytest.mark.parametrize(
    ("template", "messages", "reason"),
    [
        ("{{ messages|reverse|map(attribute='content')|join }}", chat("a", "b"), "cannot be found"),
        (
            TAGGED.replace("CONTENT", "m.content ~ messages[0].content"),
            chat("a", "b"),
            "cannot be found",
        ),
        (
            TAGGED.replace("CONTENT", "m.content.split('</s>')[0]"),
            chat("a</s>", "b"),
            "--allow-special",
        ),
        (PLAIN, [says("user", "a"), says("gpt", "b")], 'no message has the role "assistant"'),
        (PLAIN, [*chat("a"), says("assistant", "b", tool_responses=[])], "cannot be told"),
        (
            PLAIN.replace("in messages", "in messages if m.content"),
            [*chat("a", "", "b"), says("assistant", "c", weight=0)],
            "1 turns of the assistant's 2",
        ),
        ("{{ messages.__class__.__mro__ }}", chat("a", "b"), "unsafe"),
        ("{{ dict.clear(messages[0]) }}", chat("a", "b"), "no attribute"),
        ("{{ namespace(__html__=messages) }}", chat("a", "b"), "cannot have the attribute"),
        ("", chat("a", "b"), "no chat template"),
    ],
)
def test_a_chat_whose_turns_are_not_certain_is_rejected(template, messages, reason):
    with pytest.raises(BadRows, match=reason):
        learned_of(template, messages)


@pytest.mark.parametrize(
    ("messages", "turns"), [(chat("a", "b"), ["b</s>"]), (chat("a", "b", "c"), ["b<user>"])]
)
def test_an_added_end_token_is_learned_after_the_assistant_only(messages, turns):
    assert text_of(UNCLOSED, messages, eos=True).endswith("</s>")
    assert learned_of(UNCLOSED, messages, eos=True) == turns


def test_without_a_template_a_completion_follows_its_prompt():
    tokenizer = data.tokenizer_with("<s> $A")
    row = encoder_for(tokenizer)(
        {"system": "Be brief.", "prompt": "the river", "completion": " runs"}
    )
    assert row["input_ids"] == [
        *tokenizer.encode("Be brief.\n\nthe river runs"),
        tokenizer.eos_token_id,
    ]
    assert learned(tokenizer, row) == [" runs</s>"]


def test_an_added_end_token_is_not_learned_after_a_header():
    always_prompts = EACH + "<{{ m.role }}>{{ m.content }}<end>{% endfor %}<next><assistant>"
    assert learned_of(always_prompts, chat("a", "b"), eos=True) == ["b<end>"]


def test_a_template_that_needs_tools_is_followed():
    template = "{{ tools[0].function.name }}" + PLAIN
    assert learned_of(template, {"messages": chat("a", "b"), "tools": TOOLS}) == ["b</s>"]


def test_an_end_token_that_is_only_read_after_a_space_is_still_the_token():
    definition = json.loads(TOKENIZER.files["tokenizer.json"])
    for token in definition["added_tokens"]:
        token["single_word"] = True
    tokenizer = Tokenizer(TOKENIZER.files | {"tokenizer.json": json.dumps(definition).encode()})
    row = encoder_for(tokenizer, chat_template=PLAIN)(chat("a", "b"))
    assert row["input_ids"].count(tokenizer.eos_token_id) == 2
    assert learned(tokenizer, row) == ["b</s>"]
