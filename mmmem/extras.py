"""Optional parts, and what to say when one is missing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from mmmem.errors import MissingError

log = logging.getLogger(__name__)


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the imports that the extra `extra` makes possible."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing(extra, purpose, error.name) from None


@cache
def is_installed(extra: str, purpose: str, package: str) -> bool:
    """For work that can go on without it. That it is missing is said once."""
    if not (is_there := bool(find_spec(package))):
        log.warning("%s", missing(extra, purpose, package))
    return is_there


def missing(extra: str, purpose: str, package: str | None) -> MissingError:
    return MissingError(
        f"{purpose} needs {package}; in mmmem's folder, run: pip install '.[{extra}]'"
    )
