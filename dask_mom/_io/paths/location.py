"""Where a file is, and what may be said about it: credentials stay out of every message."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dask_mom._errors import DataError

T = TypeVar("T")
PathLike = str | os.PathLike[str]
_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")
_SECRET_OPTION = re.compile("key|secret|token|pass|credential|auth|sas|connection", re.IGNORECASE)
# A shorter value would blank out ordinary words.
_SHORTEST_SECRET = 4
_LONGEST_STEM = 200  # leaves room for an ending within a file name's 255 bytes
_REMOTE_THREADS = 16
# What file systems say of a file that changes when it is written.
_VERSION_DETAILS = ("size", "mtime", "ETag", "etag")


def public(url: PathLike) -> str:
    """`url`, or any text that holds one, without its user, password and query."""
    return _QUERY.sub(r"\1", _USER.sub("", os.fspath(url)))


class AccessError(OSError):
    """The storage failed, which says nothing about the file's content; a retry may succeed."""


class NotFoundError(FileNotFoundError):
    """Names what is absent, so that the folder around it does not take the blame."""


@dataclass(frozen=True, repr=False, eq=False)
class Location:
    """A path on a file system. `name` is the only part that users see."""

    fs: Any
    path: str
    name: str
    secrets: tuple[str, ...] = field(default=())
    stamp: Mapping[str, str] | None = None  # the file's version when it was listed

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

    @property
    def web(self) -> bool:
        return self.path.startswith(("http://", "https://"))

    def __truediv__(self, child: str) -> Location:
        path, name = (f"{parent.rstrip('/')}/{child}" for parent in (self.path, self.name))
        return replace(self, path=path, name=name, stamp=None)

    def stamped(self, details: Mapping[str, Any]) -> Location:
        """This file in the version that fsspec's `details` describe. No other will be opened."""
        return replace(self, stamp=_version(details))

    def check_unchanged(self, details: Mapping[str, Any] | None = None) -> None:
        if self.stamp:
            now = _version(details or self.fs.info(self.path))
            if any(now.get(key, value) != value for key, value in self.stamp.items()):
                raise self.changed()

    def changed(self) -> DataError:
        return DataError(f"{self.name} has changed since it was opened. Open the table again.")

    def sibling(self, ending: str) -> Location:
        """A hidden name beside this one, for unfinished work. Messages still name this one."""
        parent, _, name = self.path.rpartition("/")
        return replace(self, path=f"{parent}/.{name[:_LONGEST_STEM]}{ending}")

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return public(text)

    @property
    def identity(self) -> str:
        """Equal for two spellings of one path."""
        return os.path.realpath(self.path) if self.local else self.fs.unstrip_protocol(self.path)

    @contextmanager
    def reading(self, *damage: type[Exception]) -> Iterator[None]:
        """Name this file in any failure: a `DataError` for the `damage` types, else an `OSError`.

        Each storage library has its own error types, whose text may hold a signed URL. Arrow
        reports damage as an `OSError` too, but one that no system call raised.
        """
        try:
            yield
        except (DataError, AccessError, NotFoundError, MemoryError, ImportError):
            raise
        except FileNotFoundError:
            raise NotFoundError(f"No such file or folder: {self.name}") from None
        except Exception as error:
            cause = self.scrub(str(error)).strip() or type(error).__name__
            if isinstance(error, damage) and getattr(error, "errno", None) is None:
                raise DataError(f"{self.name} is damaged or cannot be parsed: {cause}") from None
            kind = PermissionError if isinstance(error, PermissionError) else AccessError
            raise kind(f"Cannot access {self.name}: {cause}") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Name this file in any failure to write it."""
        try:
            yield
        except (DataError, AccessError, MemoryError, ImportError):
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            kind = PermissionError if isinstance(error, PermissionError) else AccessError
            raise kind(f"Cannot write {self.name}: {self.scrub(str(cause))}") from None

    def open(self) -> Any:
        """An Arrow file to read from. Remote reads fetch just the bytes that are asked for."""
        import pyarrow as pa

        with self.reading():
            if not self.local:
                return pa.PythonFile(_Remote(self), "r")
            self.check_unchanged()
            return pa.OSFile(self.path)


def for_each(function: Callable[[Location], T], files: Sequence[Location]) -> list[T]:
    """Remote files are asked together, as each answer takes a round trip."""
    if not files or files[0].local:
        return [function(file) for file in files]
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        return list(pool.map(function, files))


def _version(details: Mapping[str, Any]) -> dict[str, str]:
    """A listing and a request for one file may differ in whether they quote a tag."""
    given = (key for key in _VERSION_DETAILS if details.get(key) is not None)
    return {key: str(details[key]).strip('"') for key in given}


class _Remote:
    """A remote file whose failures cannot be taken for a parser's."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._file = location.fs.open(location.path, "rb", cache_type="none")
        location.check_unchanged(getattr(self._file, "details", None))

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:
            cause = self._location.scrub(str(error))
            raise AccessError(f"Cannot read {self._location.name}: {cause}") from None

    def __getattr__(self, name: str) -> Any:
        if name not in ("seek", "tell", "close", "closed"):
            raise AttributeError(name)
        return getattr(self._file, name)


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and _SECRET_OPTION.search(str(name)):
            yield value
