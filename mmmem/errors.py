"""Errors that the user can act on. Each message is one line: the cause, then the remedy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class MmmemError(Exception):
    """Base of every error that mmmem raises on purpose."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())


class InputError(MmmemError, ValueError):
    """A question, option, time, image or setting that cannot be used."""


class UnconfirmedError(InputError):
    """A change that would remove something, and that the user has not agreed to."""


class SourceError(MmmemError):
    """A file or folder that gives no frames. For a batch, `failures` has one error for each."""

    failures: Sequence["SourceError"] = ()

    @classmethod
    def of(cls, failures: Sequence["SourceError"]) -> "SourceError":
        others = f" (and {len(failures) - 1} more sources failed)" if failures[1:] else ""
        error = cls(f"{failures[0]}{others}")
        error.failures = failures
        return error


class DriveError(SourceError):
    """A file that could be opened, and can no longer be read."""


class ModelError(MmmemError):
    """A model or device that is not available, or cannot do what is asked of it."""


class NoChoiceError(ModelError):
    """A reply that names none of the labels that the model was to choose from."""


class RefusedError(ModelError):
    """A request that a model's server does not take. `said` is its reason, in lower case."""

    said = ""


class MissingError(MmmemError):
    """An optional package or a system library that is not installed."""


class BusyError(MmmemError):
    """Work that is refused because too much of its kind is waiting."""


class StoreError(MmmemError):
    """A memory that cannot be opened, read or written."""


class LockedError(StoreError):
    """Another program is writing what this one wants to write."""


class StaleError(StoreError):
    """Another program has changed the data that a write was computed from."""


class DamageError(StoreError):
    """Stored bytes that are not what was written."""


class ClusterError(MmmemError):
    """A Ray cluster that cannot be reached, or whose workers cannot work."""


@contextmanager
def explained(convert: Callable[[Exception], MmmemError]) -> Iterator[None]:
    """Converts any exception from a third-party library into one of ours."""
    try:
        yield
    except MmmemError:
        raise
    except Exception as error:
        raise convert(error) from error


@contextmanager
def stored_content(what: str) -> Iterator[None]:
    """Reports a failure to parse a stored value as damage, since SQLite does not verify bytes."""
    problem = f"the memory is damaged: {what} cannot be read; run `mmmem check`, or restore it"
    with explained(lambda _: DamageError(problem)):
        yield


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is spelt most like `name`."""
    return get_close_matches(name, list(valid), n=1, cutoff=0)[0]


def name_some(names: Sequence[str]) -> str:
    """Joins the first ten names for a message, and counts the rest."""
    most = 10
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(". ")
