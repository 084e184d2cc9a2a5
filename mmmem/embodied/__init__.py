"""Simulated houses, agents that remember, and wrappers for any environment.

Importing it registers the environments with Gymnasium.
"""

from mmmem.config.extras import needing
from mmmem.embodied.llvm import load_triton_apart
from mmmem.embodied.rules import TASKS

with needing("sim", "the simulator"):
    import gymnasium

load_triton_apart()
for _name, _task in TASKS.items():
    gymnasium.register(f"mmmem/{_task.id}", "mmmem.embodied.env:HouseEnv", kwargs={"task": _name})
