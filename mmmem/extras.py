"""Optional parts, and what to say when one is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmmem.errors import MissingError


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the imports that the extra `extra` makes possible."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing(extra, purpose, error.name) from None


def missing(extra: str, purpose: str, package: str | None) -> MissingError:
    return MissingError(
        f"{purpose} needs {package}; in mmmem's folder, run: pip install '.[{extra}]'"
    )
