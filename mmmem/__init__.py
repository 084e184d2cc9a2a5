"""A memory for video-LLMs and robots. Start with `Memory.open`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmmem.api import Memory, open_target
    from mmmem.backends.held import Precomputed
    from mmmem.backends.protocols import Encoder, EncoderIdentity, Prompt, VideoLLM
    from mmmem.config.presets import load_settings
    from mmmem.errors import MmmemError
    from mmmem.evaluation.evaluate import evaluate
    from mmmem.memory.hierarchy import Hierarchy
    from mmmem.memory.latent.memory import LatentMemory
    from mmmem.memory.policies import batched
    from mmmem.memory.reader import MemoryReader
    from mmmem.memory.slots import Slot, Slots, merge
    from mmmem.memory.stream_memory import StreamMemory, StreamState
    from mmmem.memory.tokens import Tokens, Written
    from mmmem.memory.writer import MemoryWriter, TrainedPair
    from mmmem.qa.evidence import Evidence
    from mmmem.sources.logs.options import LogOptions
    from mmmem.sources.source import Source, SourceInfo
    from mmmem.types import (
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
    from mmmem.viz.sheet import save_evidence

__all__ = [
    "Answer",
    "Encoder",
    "EncoderIdentity",
    "Evidence",
    "Features",
    "Frame",
    "Hierarchy",
    "Info",
    "Intrinsics",
    "LatentMemory",
    "Location",
    "LogOptions",
    "Memory",
    "MemoryReader",
    "MemoryWriter",
    "MmmemError",
    "Moment",
    "Passage",
    "Pose",
    "Precomputed",
    "Prompt",
    "Query",
    "SeenObject",
    "Slot",
    "Slots",
    "Source",
    "SourceInfo",
    "StreamMemory",
    "StreamState",
    "Summary",
    "Tokens",
    "TrainedPair",
    "VideoLLM",
    "Visit",
    "Written",
    "batched",
    "evaluate",
    "load_settings",
    "merge",
    "open_target",
    "save_evidence",
]

# Resolved on first use, so that `import mmmem` costs milliseconds.
_HOMES = {
    "api": ["Memory", "open_target"],
    "backends.held": ["Precomputed"],
    "backends.protocols": ["Encoder", "EncoderIdentity", "Prompt", "VideoLLM"],
    "config.presets": ["load_settings"],
    "errors": ["MmmemError"],
    "evaluation.evaluate": ["evaluate"],
    "memory.hierarchy": ["Hierarchy"],
    "memory.latent.memory": ["LatentMemory"],
    "memory.policies": ["batched"],
    "memory.reader": ["MemoryReader"],
    "memory.slots": ["Slot", "Slots", "merge"],
    "memory.stream_memory": ["StreamMemory", "StreamState"],
    "memory.tokens": ["Tokens", "Written"],
    "memory.writer": ["MemoryWriter", "TrainedPair"],
    "qa.evidence": ["Evidence"],
    "sources.logs.options": ["LogOptions"],
    "sources.source": ["Source", "SourceInfo"],
    "types": [
        "Answer",
        "Features",
        "Frame",
        "Info",
        "Intrinsics",
        "Location",
        "Moment",
        "Passage",
        "Pose",
        "Query",
        "SeenObject",
        "Summary",
        "Visit",
    ],
    "viz.sheet": ["save_evidence"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mmmem.{module}"), name)
    raise AttributeError(f"module 'mmmem' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
