"""The progress of each resumable pass over a stream, such as speech, subtitles or objects."""

import math

from mmmem.store.database import Database

DONE = math.inf


class Passes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def position(self, stream: int, name: str, how: str) -> float:
        """Returns the time at which to resume, which is 0 if it was last run with another `how`."""
        sql = "SELECT position FROM passes WHERE stream = ? AND name = ? AND how = ?"
        return float(self._database.value(sql, stream, name, how) or 0)

    def of(self, stream: int) -> list[tuple[str, str, float]]:
        return self._database.run("SELECT name, how, position FROM passes WHERE stream = ?", stream)

    def reset(self, stream: int, name: str) -> None:
        """Also resets the passes over other sound tracks, whose names begin with `name`."""
        sql = "DELETE FROM passes WHERE stream = ?1 AND (name = ?2 OR name GLOB ?2 || ' *')"
        self._database.run(sql, stream, name)

    def reset_all(self, stream: int) -> None:
        self._database.run("DELETE FROM passes WHERE stream = ?", stream)

    def rewind(self, stream: int, time: float) -> None:
        """Reopens finished passes at `time`, for a file that has grown. Subtitles start again."""
        self.reset(stream, "subtitle")
        sql = "UPDATE passes SET position = ? WHERE stream = ? AND position = ?"
        self._database.run(sql, time, stream, DONE)

    def advance(self, stream: int, name: str, how: str, position: float) -> None:
        sql = "INSERT OR REPLACE INTO passes VALUES (?, ?, ?, ?)"
        self._database.run(sql, stream, name, how, float(position))
