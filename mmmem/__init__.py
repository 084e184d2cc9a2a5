"""A memory for video-LLMs and robots. Start with `Memory.open`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmmem.errors import MmmemError

if TYPE_CHECKING:
    from mmmem.api import Memory
    from mmmem.backends.protocols import Encoder, EncoderIdentity, VideoLLM
    from mmmem.memory.hierarchy import Hierarchy
    from mmmem.memory.reader import MemoryReader
    from mmmem.memory.slots import Slot, merge
    from mmmem.memory.tokens import Tokens
    from mmmem.memory.writer import MemoryWriter, Written
    from mmmem.presets import load_settings
    from mmmem.qa.sheet import save_evidence
    from mmmem.sources.logs.options import LogOptions
    from mmmem.sources.source import Source, SourceInfo
    from mmmem.targets import open_target
    from mmmem.values import (
        Answer,
        Features,
        Frame,
        Info,
        Intrinsics,
        Location,
        Moment,
        Passage,
        Pose,
        Query,
        SeenObject,
        Summary,
        Visit,
    )

__all__ = [
    "Answer",
    "Encoder",
    "EncoderIdentity",
    "Features",
    "Frame",
    "Hierarchy",
    "Info",
    "Intrinsics",
    "Location",
    "LogOptions",
    "Memory",
    "MemoryReader",
    "MemoryWriter",
    "MmmemError",
    "Moment",
    "Passage",
    "Pose",
    "Query",
    "SeenObject",
    "Slot",
    "Source",
    "SourceInfo",
    "Summary",
    "Tokens",
    "VideoLLM",
    "Visit",
    "Written",
    "load_settings",
    "merge",
    "open_target",
    "save_evidence",
]

# Resolved on first use, so that `import mmmem` costs milliseconds.
_HOMES = {
    "Answer": "values",
    "Encoder": "backends.protocols",
    "EncoderIdentity": "backends.protocols",
    "Features": "values",
    "Frame": "values",
    "Hierarchy": "memory.hierarchy",
    "Info": "values",
    "Intrinsics": "values",
    "Location": "values",
    "LogOptions": "sources.logs.options",
    "Memory": "api",
    "MemoryReader": "memory.reader",
    "MemoryWriter": "memory.writer",
    "Moment": "values",
    "Passage": "values",
    "Pose": "values",
    "Query": "values",
    "SeenObject": "values",
    "Slot": "memory.slots",
    "Source": "sources.source",
    "SourceInfo": "sources.source",
    "Summary": "values",
    "Tokens": "memory.tokens",
    "VideoLLM": "backends.protocols",
    "Visit": "values",
    "Written": "memory.writer",
    "load_settings": "presets",
    "merge": "memory.slots",
    "open_target": "targets",
    "save_evidence": "qa.sheet",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmmem' has no attribute {name!r}")
    return getattr(import_module(f"mmmem.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
