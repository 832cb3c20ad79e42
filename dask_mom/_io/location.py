"""Where a file is, and what may be said about it: credentials stay out of every message."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dask_mom._errors import DataError

PathLike = str | os.PathLike[str]
_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")
_SECRET_OPTION = re.compile("key|secret|token|pass|credential|auth|sas|connection", re.IGNORECASE)
# A shorter value would blank out ordinary words.
_SHORTEST_SECRET = 4


def public(url: PathLike) -> str:
    """`url`, or any text that holds one, without its user, password and query."""
    return _QUERY.sub(r"\1", _USER.sub("", os.fspath(url)))


@dataclass(frozen=True, repr=False, eq=False)
class Location:
    """A path on a file system. `name` is the only part that users see."""

    fs: Any
    path: str
    name: str
    secrets: tuple[str, ...] = field(default=())

    @classmethod
    def of(cls, url: PathLike, storage_options: Mapping[str, Any] | None = None) -> Location:
        url, options = os.fspath(url), dict(storage_options or {})
        passwords = re.findall(r"://[^/\s:]*:([^/\s]*)@", url)
        unopened = cls(None, "", public(url), (*_secrets(options), *passwords))
        with unopened.reading():
            # A cached listing would hide what workers, or anyone else, wrote since.
            fs, path = fsspec.url_to_fs(url, **{"use_listings_cache": False, **options})
        return replace(unopened, fs=fs, path=path)

    def __repr__(self) -> str:
        return f"Location({self.name!r})"

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def __truediv__(self, child: str) -> Location:
        path, name = (f"{parent.rstrip('/')}/{child}" for parent in (self.path, self.name))
        return replace(self, path=path, name=name)

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return public(text)

    @contextmanager
    def reading(self, *damage: type[Exception]) -> Iterator[None]:
        """Name this file in any failure: a `DataError` for the `damage` types, else an `OSError`.

        Each storage library has its own error types, whose text may hold a signed URL.
        """
        try:
            yield
        except (DataError, MemoryError, ImportError):
            raise
        except damage as error:
            cause = self.scrub(str(error))
            raise DataError(f"{self.name} is damaged or cannot be parsed: {cause}") from None
        except FileNotFoundError:
            raise FileNotFoundError(f"No such file or folder: {self.name}") from None
        except Exception as error:
            kind = PermissionError if isinstance(error, PermissionError) else OSError
            cause = self.scrub(str(error)) or type(error).__name__
            raise kind(f"Cannot access {self.name}: {cause}") from None


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and _SECRET_OPTION.search(str(name)):
            yield value
