"""The time ranges that the user has pinned or forgotten."""

from typing import Literal

from mmmem.store.database import Database
from mmmem.types import TimeRange

Kind = Literal["pinned", "forgotten"]


def touches(kind: Kind, table: str, start: str = "start_time") -> str:
    """Returns an SQL condition: whether a row of `table` overlaps a mark of this kind."""
    return f"""EXISTS (SELECT 1 FROM marks WHERE kind = '{kind}' AND marks.stream = {table}.stream
               AND {table}.{start} <= marks.end_time
               AND ({table}.end_time > marks.start_time OR {table}.{start} >= marks.start_time))"""


class Marks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, stream: int, kind: Kind) -> list[TimeRange]:
        sql = "SELECT start_time, end_time FROM marks WHERE stream = ? AND kind = ? ORDER BY 1"
        return self._database.run(sql, stream, kind)

    def is_forgotten(self, stream: int, time: float) -> bool:
        return any(start <= time <= end for start, end in self.of(stream, "forgotten"))

    def add(self, stream: int, kind: Kind, start: float, end: float) -> None:
        """Joins the range with those of the same kind that it overlaps."""
        met = self._take(stream, kind, start, end)
        edges = [start, end, *(edge for span in met for edge in span)]
        self._insert(stream, kind, min(edges), max(edges))

    def remove(self, stream: int, kind: Kind, start: float, end: float) -> bool:
        """Cuts the range out of the marks, and returns whether it overlapped any."""
        met = self._take(stream, kind, start, end)
        for first, last in met:
            if first < start:
                self._insert(stream, kind, first, start)
            if last > end:
                self._insert(stream, kind, end, last)
        return bool(met)

    def touches(self, stream: int, kind: Kind, start: float, end: float) -> bool:
        sql = f"""SELECT {touches(kind, "given")}
                  FROM (SELECT ? AS stream, ? AS start_time, ? AS end_time) AS given"""
        return bool(self._database.value(sql, stream, start, end))

    def _take(self, stream: int, kind: Kind, start: float, end: float) -> list[TimeRange]:
        sql = """DELETE FROM marks WHERE stream = ? AND kind = ? AND start_time <= ?
                 AND end_time >= ? RETURNING start_time, end_time"""
        return self._database.run(sql, stream, kind, end, start)

    def _insert(self, stream: int, kind: Kind, start: float, end: float) -> None:
        self._database.run("INSERT INTO marks VALUES (?, ?, ?, ?)", stream, kind, start, end)
