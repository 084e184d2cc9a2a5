"""Simulated houses, agents that remember, and wrappers for any environment.

Importing it registers the environments with Gymnasium.
"""

import os
import sys
from contextlib import suppress
from importlib import import_module

from mmmem.config.extras import needing
from mmmem.embodied.rules import TASKS

with needing("sim", "the simulator"):
    import gymnasium

# torch loads Triton when it first makes an optimiser. If Mesa, which renders without a GPU, has
# loaded its own LLVM by then, the process crashes. So Triton is loaded first, with private symbols.
if sys.platform == "linux":
    import_module("torch")  # Triton may import it, and it must be loaded with the usual flags
    _flags = sys.getdlopenflags()
    sys.setdlopenflags(_flags | getattr(os, "RTLD_DEEPBIND", 0))
    try:
        with suppress(ImportError):
            import_module("triton")
    finally:
        sys.setdlopenflags(_flags)

for _name, _task in TASKS.items():
    gymnasium.register(f"mmmem/{_task.id}", "mmmem.embodied.env:HouseEnv", kwargs={"task": _name})
