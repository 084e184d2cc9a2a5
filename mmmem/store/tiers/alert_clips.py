"""The few seconds of video around each alert, as MP4 files in a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mmmem.backends.models import Models
from mmmem.store.marks import touches
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier

if TYPE_CHECKING:
    from mmmem.store.store import Store

KEPT_ALERTS = 100
_EVICTABLE = f"alert_clips WHERE {OF_STREAMS} AND NOT {touches('pinned', 'alert_clips')}"


class AlertClips(Tier):
    tables, order, share, follows_frames = ("alert_clips",), 6, 0.25, False

    def add(self, span: Stretch, time: float, mp4: bytes) -> None:
        """`time` is that of the alert. A clip that touches a forgotten range is refused."""
        if not self._store.marks.touches(span.stream.id, "forgotten", span.start, span.end):
            row = {"stream": span.stream.id, "time": time, "mp4": mp4}
            self._database.insert(
                "alert_clips", row | {"start_time": span.start, "end_time": span.end}
            )
        sql = """DELETE FROM alert_clips
                 WHERE id <= (SELECT id FROM alert_clips ORDER BY id DESC LIMIT 1 OFFSET ?)"""
        self._database.run(sql, KEPT_ALERTS)

    def alerted(self) -> set[tuple[str, float]]:
        """The source and the time of each alert that has a clip."""
        sql = "SELECT name, time FROM alert_clips JOIN streams ON streams.id = stream"
        return set(self._database.run(sql))

    def mp4(self, source: str, time: float) -> bytes | None:
        sql = """SELECT mp4 FROM alert_clips JOIN streams ON streams.id = stream
                 WHERE name = ? AND time = ?"""
        content: bytes | None = self._database.value(sql, source, time)
        return content

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, f"SELECT stream, length(mp4) FROM {_EVICTABLE}")

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        sql = f"SELECT id, length(mp4) FROM {_EVICTABLE} ORDER BY id"
        yield Loss.CONTENT, self._evict_rows(streams, sql, "DELETE FROM alert_clips")

    def forget(self, span: Stretch) -> None:
        sql = "DELETE FROM alert_clips WHERE stream = ? AND start_time <= ? AND end_time >= ?"
        self._database.run(sql, span.stream.id, span.end, span.start)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """Copies nothing, since alerts stay with their own memory."""

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        """Finds nothing, since a damaged clip harms nothing else."""
        return iter(())


TIER = AlertClips
