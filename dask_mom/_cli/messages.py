"""From an error or a warning to a line that is safe to print."""

from __future__ import annotations

import re
from collections.abc import Sequence

import click

from dask_mom._cli.options import SETTINGS, flag

_LONGEST = 1500
_SHORTEST_SECRET = 4  # a shorter value would blank out ordinary words
_SECRET_NAME = r"(?:key|secret|token|pass|credential|auth|sas|sig|connection)\w*"
_SECRETS = (
    re.compile(rf"^(?:--[\w-]+=)?[\w-]*{_SECRET_NAME}=(.+)", re.IGNORECASE | re.DOTALL),
    re.compile(rf"""{_SECRET_NAME}["']?\s*:\s*["']([^"']+)""", re.IGNORECASE),  # in JSON
    re.compile(r"://([^/\s]*)@"),  # a URL's user and password
    re.compile(r"://[^/\s:]*:([^/\s]*)@"),
    re.compile(r"://[^?]*\?(.*=.*)"),  # its query, which may be a signature
)
_BOTH_SPELLINGS = re.compile(r"csv_options(?:=\{.*?\}|\[.*?\]) \((--[\w-]+(?: '.*?'| \d+)?)\)")
_KEYWORD = re.compile(
    rf"(?<![\w'/=-])({'|'.join([*SETTINGS, 'missing'])})=(?:'(\w+)'|(\w+)\b(?!/))"
)
_LEAVE_OUT = re.compile(r"(?<=eave it out) (?:of|by naming) the features")


class Censor:
    """Blanks out the credentials of a command line, wherever in it they were typed.

    It reads the raw words, since a mistyped option turns a credential into a path or an unknown
    argument, and those are quoted back.
    """

    def __init__(self, words: Sequence[str]) -> None:
        found = {secret for word in words for rule in _SECRETS for secret in rule.findall(word)}
        self._secrets = sorted(found, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text


def describe_error(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, MemoryError):
        return f"Out of memory. Lower DASK_MOM__MEMORY_BUDGET, or use a cluster. {error}"
    if isinstance(error, ValueError | OSError | RuntimeError | ImportError) and str(error):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. --debug shows where it came from."


def one_line(message: str) -> str:
    """A message of the library, with its settings spelled as options."""
    text = re.sub(r"\s*\n\s*", " ", message.strip())
    text = _KEYWORD.sub(_as_option, _BOTH_SPELLINGS.sub(r"\1", text))
    text = _LEAVE_OUT.sub(" with --exclude", text)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"


def inert(text: str) -> str:
    """Control characters as escapes: names in the data must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _as_option(keyword: re.Match[str]) -> str:
    name, value = keyword[1], keyword[2] or keyword[3]
    return {"True": flag(name), "False": flag(f"no_{name}")}.get(value, f"{flag(name)} {value}")
