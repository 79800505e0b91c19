"""Spelling the URLs of web servers and of Hugging Face.

A web URL's password and query may be secrets, and a query would hide the file's suffix. Both are
packed into the place of the user's name: `https://PACKED@host/file.txt`. That works as any other
path does, reaches the workers, and is easy to take out of whatever is shown or stored.
"""

import base64
import re
from typing import NamedTuple
from urllib.parse import unquote

from beamtok.errors import UsageError, without_secrets

_WEB = re.compile(r"(?s)(https?://)(?:([^/?#]*)@)?([^?#]*)(?:\?([^#]*))?.*")
_PACKED = "~packed~"
_HUB = re.compile(
    r"(?s)hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*))?"
)


class HubPath(NamedTuple):
    name: str
    revision: str | None
    inside: str

    @classmethod
    def parse(cls, url: str) -> HubPath:
        if not (match := _HUB.fullmatch(url)):
            raise UsageError(
                f"Cannot open {url}. Write hf://datasets/OWNER/NAME[@REVISION][/PATH]."
            )
        return cls(match[1], match[2] and unquote(match[2]), match[3] or "")

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://datasets/{self.name}{revision}/{self.inside}".rstrip("/")


def is_web(path: str) -> bool:
    return path.startswith(("https://", "http://"))


def is_hub(path: str) -> bool:
    return path.startswith("hf://")


def packed(url: str) -> str:
    scheme, user, place, query = _parts(url)
    if user.startswith(_PACKED) or not (user or query):
        return url.partition("#")[0].rstrip("?")
    secrets = base64.urlsafe_b64encode(f"{user}?{query}".encode(errors="surrogateescape"))
    return f"{scheme}{_PACKED}{secrets.decode()}@{place}"


def unpacked(url: str) -> str:
    scheme, user, place, _ = _parts(url)
    if not user.startswith(_PACKED):
        return url
    secrets = base64.urlsafe_b64decode(user.removeprefix(_PACKED)).decode(errors="surrogateescape")
    user, _, query = secrets.partition("?")
    return f"{scheme}{user}{'@' * bool(user)}{place}{'?' * bool(query)}{query}"


def _parts(url: str) -> tuple[str, ...]:
    match = _WEB.fullmatch(url)
    assert match
    return match.groups("")


def public(path: str) -> str:
    """Return a path as it may be shown and stored."""
    return without_secrets(packed(path)) if is_web(path) else path


def lasting(path: str) -> str:
    """Return what stays of a path when a signature is renewed or a repository gets a new commit."""
    return str(HubPath.parse(path)._replace(revision=None)) if is_hub(path) else public(path)
