"""Reads the messages of a robot's log, which may be MCAP, a ROS bag, or several parts of one."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from struct import error as StructError  # noqa: N812
from typing import Any, NamedTuple, Protocol

from mmmem.config.extras import needing
from mmmem.errors import MmmemError, SourceError, first_line
from mmmem.sources.logs.messages import as_ros, from_json, kind_of

log = logging.getLogger(__name__)

_ZSTD, _MAX_MESSAGE_BYTES = b"\x28\xb5\x2f\xfd", 500_000_000


class Record(NamedTuple):
    topic: str
    message: Any
    logged: float
    """When it was recorded, in seconds."""


class Log(Protocol):
    @property
    def kinds(self) -> dict[str, str]:
        """The kind of message, such as "Image", of each topic that has any."""

    def records(self, topics: Collection[str]) -> Iterator[Record]: ...


class _Part(NamedTuple):
    kinds: dict[str, str]
    start: float
    end: float


class LogFiles:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files

    @property
    def kinds(self) -> dict[str, str]:
        return {topic: kind for part in self._parts for topic, kind in part.kinds.items()}

    @property
    def spans(self) -> list[tuple[float, float]]:
        return [(part.start, part.end) for part in self._parts if part.kinds]

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for file, part in zip(self._files, self._parts, strict=True):
            if part.kinds.keys() & {*topics}:
                with _reading(file):
                    yield from (_mcap_records if _is_mcap(file) else _bag_records)(file, topics)

    @cached_property
    def _parts(self) -> list[_Part]:
        parts: list[_Part] = []
        for file in self._files:
            # The power may fail between the making of a part and its first byte.
            if parts and not file.stat().st_size:
                parts.append(_Part({}, 0, 0))
                continue
            with _reading(file):
                parts.append((_mcap_part if _is_mcap(file) else _bag_part)(file))
        return parts


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        with needing("ros", f"reading {file.name}"):
            yield
    except MmmemError:
        raise
    except Exception as error:  # each storage format has errors of its own
        raise SourceError(
            f"cannot read the bag {file} ({first_line(error)}); reindex or recover it"
        ) from error


def _is_mcap(file: Path) -> bool:
    return file.suffix.lower() == ".mcap" and file.is_file()


def _inflated(content: Any) -> Any:
    """ROS 2 can compress each message, and says so only in a file beside the log."""
    if bytes(content[:4]) != _ZSTD:
        return content
    import zstandard

    pieces, size = [], 0
    for piece in zstandard.ZstdDecompressor().read_to_iter(bytes(content)):
        if (size := size + len(piece)) > _MAX_MESSAGE_BYTES:
            raise ValueError("a message is over 500 MB")
        pieces.append(piece)
    return b"".join(pieces)


def _bag(file: Path) -> AbstractContextManager[Any]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    return AnyReader([file], default_typestore=get_typestore(Stores.LATEST))


def _bag_part(file: Path) -> _Part:
    with _bag(file) as bag:
        kinds = {each.topic: kind_of(each.msgtype) for each in bag.connections if each.msgcount}
        return _Part(kinds, bag.start_time * 1e-9, bag.end_time * 1e-9)


def _bag_records(file: Path, topics: Collection[str]) -> Iterator[Record]:
    with _bag(file) as bag:
        for own, time, raw in bag.messages([e for e in bag.connections if e.topic in topics]):
            message = bag.deserialize(_inflated(raw), own.msgtype)
            yield Record(own.topic, as_ros(message), time * 1e-9)


@contextmanager
def _mcap(file: Path) -> Iterator[tuple[Any, Any]]:
    """Yields a reader and the file's summary, which a recording that was cut off lacks."""
    from mcap.reader import NonSeekingReader, SeekingReader

    with ExitStack() as opened:
        reader = SeekingReader(opened.enter_context(file.open("rb")))
        try:
            summary = reader.get_summary()
        except Exception:  # what stands in the footer's place can be anything
            summary = None
        if summary and summary.statistics and summary.chunk_indexes:
            yield reader, summary
        else:
            yield NonSeekingReader(opened.enter_context(file.open("rb"))), None


def _mcap_messages(file: Path, topics: Collection[str] | None) -> Iterator[tuple[Any, Any, Any]]:
    from mcap.exceptions import McapError
    from zstandard import ZstdError

    with _mcap(file) as (reader, summary):
        try:
            yield from reader.iter_messages(topics, log_time_order=bool(summary))
        except (McapError, ZstdError, StructError):
            if summary:
                raise
            if topics is None:
                log.warning("%s was cut off; all that decodes is kept", file.name)


def _mcap_part(file: Path) -> _Part:
    with _mcap(file) as (_, summary):
        if summary:
            facts, schemas = summary.statistics, summary.schemas
            used = (c for c in summary.channels.values() if facts.channel_message_counts.get(c.id))
            kinds = {c.topic: kind_of(schemas[c.schema_id].name) for c in used if c.schema_id}
            return _Part(kinds, facts.message_start_time * 1e-9, facts.message_end_time * 1e-9)
    kinds, start, end = {}, math.inf, -math.inf
    for schema, channel, message in _mcap_messages(file, None):
        kinds[channel.topic] = kind_of(schema.name if schema else "")
        start, end = min(start, message.log_time * 1e-9), max(end, message.log_time * 1e-9)
    return _Part(kinds, start, end)


def _mcap_records(file: Path, topics: Collection[str]) -> Iterator[Record]:
    decoders: dict[int, Callable[[bytes], Any]] = {}
    for schema, channel, message in _mcap_messages(file, topics):
        if channel.id not in decoders:
            decoders[channel.id] = _decoder(schema, channel.message_encoding)
        decoded = decoders[channel.id](_inflated(message.data))
        yield Record(channel.topic, as_ros(decoded), message.log_time * 1e-9)


def _decoder(schema: Any, encoding: str) -> Callable[[bytes], Any]:
    if encoding == "json":
        return from_json
    if encoding in ("cdr", "ros1"):
        return _ros_decoder(schema.name, schema.encoding, schema.data, encoding)
    from mcap_protobuf.decoder import DecoderFactory

    if decoder := DecoderFactory().decoder_for(encoding, schema):
        return decoder
    raise SourceError(f"messages in {encoding} cannot be read; record ROS, protobuf or JSON")


@cache
def _ros_decoder(name: str, kind: str, definition: bytes, encoding: str) -> Callable[[bytes], Any]:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    package, *_, short = name.split("/")
    name, standard = (
        f"{package}/msg/{short}",
        Stores.LATEST if encoding == "cdr" else Stores.ROS1_NOETIC,
    )
    types = get_typestore(standard)
    if kind.endswith("msg") and definition:  # the log's own version of a message is what counts
        own, types = get_types_from_msg(definition.decode(), name), get_typestore(Stores.EMPTY)
        types.register(get_typestore(standard).fielddefs | own)
    read = types.deserialize_cdr if encoding == "cdr" else types.deserialize_ros1
    return partial(read, typename=name)
