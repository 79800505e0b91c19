"""Refusing the settings that a user gave and that would have no effect."""

from collections.abc import Mapping
from typing import Any

from beamtok.configs.loading import given_settings, setting_places, value_at
from beamtok.configs.schema import Config
from beamtok.errors import UsageError

_OF_A_TOKENIZER = ("words", "model", "mixture", "special")


def refuse_unused(config: Config, user: str, *in_effect: Config | None) -> None:
    """Raise unless each given setting has its value in one of the settings that are `in_effect`."""
    reasons = {
        f"{section}.{key}": "it is settled when a tokenizer is trained"
        if section in _OF_A_TOKENIZER
        else f"{user} has no use for it"
        for section, key in given_settings(config)
    }
    refuse_given(config, reasons, *in_effect)


def refuse_keywords(
    config: Config, keywords: Mapping[str, Any], user: str, *in_effect: Config | None
) -> None:
    """A preset or a file may be shared by several steps, but a keyword is meant for this one."""
    places = (setting_places()[name] for name, value in keywords.items() if value is not None)
    refuse_given(
        config, {".".join(place): f"{user} has no use for it" for place in places}, *in_effect
    )


def refuse_given(config: Config, reasons: Mapping[str, str], *harmless: Config | None) -> None:
    """Raise if a setting that has a reason, by "section.key", was given a value that is not harmless."""
    for section, key in given_settings(config):
        value, reason = value_at(config, section, key), reasons.get(f"{section}.{key}")
        if reason and all(value != value_at(each, section, key) for each in harmless if each):
            raise UsageError(
                f"The setting {section}.{key} would have no effect: {reason}. Leave it out."
            )
