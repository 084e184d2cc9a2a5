"""A memory for video-LLMs and robots. Start with `Memory.open`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmmem.api import Memory as Memory, open_target as open_target
    from mmmem.backends.protocols import (
        Encoder as Encoder,
        EncoderIdentity as EncoderIdentity,
        Prompt as Prompt,
        VideoLLM as VideoLLM,
    )
    from mmmem.backends.user_models import Precomputed as Precomputed
    from mmmem.config.presets import load_settings as load_settings
    from mmmem.errors import MmmemError as MmmemError
    from mmmem.evaluation.report import evaluate as evaluate
    from mmmem.memory.hierarchy import Hierarchy as Hierarchy
    from mmmem.memory.latent.memory import LatentMemory as LatentMemory
    from mmmem.memory.policies import batched as batched
    from mmmem.memory.reader import MemoryReader as MemoryReader
    from mmmem.memory.slots import Slot as Slot, Slots as Slots, merge as merge
    from mmmem.memory.spatial.demonstration import (
        Demonstration as Demonstration,
        Follower as Follower,
        Steering as Steering,
    )
    from mmmem.memory.stream_memory import StreamMemory as StreamMemory, StreamState as StreamState
    from mmmem.memory.tokens import Tokens as Tokens, Written as Written
    from mmmem.memory.writer import MemoryWriter as MemoryWriter, TrainedPair as TrainedPair
    from mmmem.qa.evidence import Evidence as Evidence
    from mmmem.qa.tools.declaration import ToolReply as ToolReply
    from mmmem.qa.tools.toolbox import Tools as Tools
    from mmmem.sources.logs.options import LogOptions as LogOptions
    from mmmem.sources.source import Source as Source, SourceInfo as SourceInfo
    from mmmem.types import (
        Answer as Answer,
        Experience as Experience,
        Features as Features,
        Frame as Frame,
        Info as Info,
        Instance as Instance,
        Intrinsics as Intrinsics,
        Location as Location,
        Moment as Moment,
        Name as Name,
        Passage as Passage,
        PlacePlan as PlacePlan,
        Pose as Pose,
        Query as Query,
        QuestionPlan as QuestionPlan,
        Room as Room,
        Route as Route,
        SeenObject as SeenObject,
        Summary as Summary,
        TrackPoint as TrackPoint,
        Visit as Visit,
    )
    from mmmem.viz.sheet import save_evidence as save_evidence

# Resolved on first use, so that `import mmmem` costs milliseconds.
_HOMES = {
    "api": ["Memory", "open_target"],
    "backends.user_models": ["Precomputed"],
    "backends.protocols": ["Encoder", "EncoderIdentity", "Prompt", "VideoLLM"],
    "config.presets": ["load_settings"],
    "errors": ["MmmemError"],
    "evaluation.report": ["evaluate"],
    "memory.hierarchy": ["Hierarchy"],
    "memory.latent.memory": ["LatentMemory"],
    "memory.policies": ["batched"],
    "memory.reader": ["MemoryReader"],
    "memory.slots": ["Slot", "Slots", "merge"],
    "memory.spatial.demonstration": ["Demonstration", "Follower", "Steering"],
    "memory.stream_memory": ["StreamMemory", "StreamState"],
    "memory.tokens": ["Tokens", "Written"],
    "memory.writer": ["MemoryWriter", "TrainedPair"],
    "qa.evidence": ["Evidence"],
    "qa.tools.declaration": ["ToolReply"],
    "qa.tools.toolbox": ["Tools"],
    "sources.logs.options": ["LogOptions"],
    "sources.source": ["Source", "SourceInfo"],
    "types": [
        "Answer",
        "Experience",
        "Features",
        "Frame",
        "Info",
        "Instance",
        "Intrinsics",
        "Location",
        "Moment",
        "Name",
        "Passage",
        "PlacePlan",
        "Pose",
        "Query",
        "QuestionPlan",
        "Room",
        "Route",
        "SeenObject",
        "Summary",
        "TrackPoint",
        "Visit",
    ],
    "viz.sheet": ["save_evidence"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mmmem.{module}"), name)
    raise AttributeError(f"module 'mmmem' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
