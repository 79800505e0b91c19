import re
from pathlib import Path

import pytest

from beamtok import UsageError, load_config
from beamtok.cli.main import cli
from beamtok.configs.loading import differences, preset_names, setting_places

MANUAL = Path(__file__).parents[2] / "docs" / "configuration.md"


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text, "utf-8")
    return folder / name


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_survives_being_given_as_settings(name):
    assert load_config(load_config(name)) == load_config(name)


def test_a_file_lies_over_the_default_preset_or_a_given_base(tmp_path):
    path = write(tmp_path, "a.toml", "\ufeff[model]\nvocab_size = 900")
    assert load_config(path) == load_config("bytelevel", vocab_size=900)
    assert load_config(path, base=load_config("cased")) == load_config("cased", vocab_size=900)


def test_files_extend_files_beside_them_and_settings_come_last(tmp_path):
    write(tmp_path, "sub/a.toml", 'extends = "hindi"\n[model.whole_words]\nmost = 7')
    path = write(tmp_path, "sub/b.toml", 'extends = "a.toml"\n[model]\nvocab_size = 900')
    config = load_config(path, vocab_size=800, unicode=None)
    assert list(differences(load_config("hindi"), config)) == [
        "model.vocab_size: 5000 -> 800",
        "model.whole_words.most: 100000 -> 7",
    ]


def test_false_overrides_a_presets_true():
    assert not load_config("bytelevel", sentences=False).prepare.sentences


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nvocab_sise = 1", "unknown setting model.vocab_sise. Did you mean vocab_size?"),
        ("vocab_size = 1", "belongs under [model]"),
        ("[modle]", "Did you mean model?"),
        ("[model]\nvocab_size = '1'", "model.vocab_size: Expected `int`"),
        ("[prepare]\nunicode = 'nfd'", "Choose from: nfc, nfkc, none."),
        ("[model\n", "not valid TOML"),
        ("extends = 'a.toml'", "extends itself"),
        ("extends = 'hindu'", "Did you mean hindi?"),
        ("[words]\npattern = 'gtp2'", "Did you mean gpt2?"),
        ("[words]\npattern = '(a'", "not a valid regular expression"),
        ("[words]\npattern = []", "at least one pattern"),
        ("[input]\nencoding = 'rot13'", "not a text encoding"),
        ("[special]\neos = '<end>'", "not one of `tokens`"),
        ("[special]\nsingle = '<s>'", "must hold $A"),
        ("[model]\nspace_token = '_'", "need alphabet"),
        ("extends = 'cased'\n[model]\nspace_token = '<s>'", "each marker needs a name"),
    ],
)
def test_a_wrong_file_is_refused_with_the_remedy(tmp_path, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_config(write(tmp_path, "a.toml", text))


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean vocab_size"):
        load_config("bytelevel", vocabsize=1)


def test_the_manual_lists_every_setting_with_its_flag():
    flags = {
        option.name: option.opts[0]
        for command in cli.commands.values()
        for option in command.params
    }
    sections = dict(
        re.findall(r"^## `\[(\w+)\]`(.*?)(?=^## |\Z)", MANUAL.read_text("utf-8"), re.M | re.S)
    )
    for name, (section, key) in setting_places().items():
        row = re.search(rf"^\| `{key}[`.].*", sections[section], re.M)
        assert row, f"{section}.{key} is missing"
        if name in flags and name != "special_tokens":
            assert flags[name] in row[0]
