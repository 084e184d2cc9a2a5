"""The conversations that clients hold with a watch. They are kept in RAM, until a `forget`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mmmem.api import Memory
from mmmem.qa.chat import Chat
from mmmem.store.store import Store

MAX_CONVERSATIONS, MAX_TURNS = 64, 100


@dataclass
class _Conversation:
    chat: Chat
    erasures: int
    turns: list[dict[str, Any]] = field(default_factory=list)


class Conversations:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[str, _Conversation] = {}

    def resume(self, name: str, memory: Memory) -> tuple[Chat, Callable[[dict[str, Any]], None]]:
        """Returns the chat, and a function that records a turn as the client is to see it again."""
        with self._lock:
            self._drop_stale(memory.store)
            held = self._held.pop(name, None)
            held = held or _Conversation(memory.chat(), memory.store.meta.erasures())
            self._held = dict([*self._held.items(), (name, held)][-MAX_CONVERSATIONS:])

        def record(turn: dict[str, Any]) -> None:
            held.turns = [*held.turns, turn][-MAX_TURNS:]

        return held.chat, record

    def turns(self, name: str, store: Store) -> list[dict[str, Any]]:
        with self._lock:
            self._drop_stale(store)
            return self._held[name].turns if name in self._held else []

    def end(self, name: str) -> None:
        with self._lock:
            self._held.pop(name, None)

    def _drop_stale(self, store: Store) -> None:
        """An answer may repeat what has been forgotten, in words of its own."""
        erasures = store.meta.erasures()
        self._held = {name: each for name, each in self._held.items() if each.erasures == erasures}
