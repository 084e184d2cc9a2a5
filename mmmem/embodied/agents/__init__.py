"""Navigation agents. They see colour, depth and pose, never the simulator's map or labels."""

from pathlib import Path

from mmmem.api import Memory
from mmmem.config.settings import Settings
from mmmem.embodied.agents.policy import MemoryPolicy, PolicyAgent, checkpoint
from mmmem.embodied.agents.retrieval import RetrievalAgent
from mmmem.embodied.episode import Agent
from mmmem.embodied.rules import find_task
from mmmem.errors import InputError

PRESETS = {"retrieval": "robot", "policy": "smt"}
"""The default preset of each agent."""


def default_preset(agent: str) -> str:
    if agent not in PRESETS:
        raise InputError(f"there is no agent {agent!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[agent]


def check_agent(agent: str, task: str, settings: Settings) -> None:
    """Raises `InputError` if the agent cannot do the task with these settings."""
    default_preset(agent)
    rules = find_task(task)
    if agent == "policy" and not (rules.goals and rules.named_by == "words"):
        raise InputError("the policy takes goals in words; choose the task object or multi")
    if agent == "policy" and not settings.things.tokens:
        raise InputError("the policy reads things as tokens; use the preset smt, vgm or memonav")


def make_agent(
    agent: str, memory: Memory, source: str, with_memory: bool, weights: Path | None = None
) -> Agent:
    if agent == "retrieval":
        return RetrievalAgent(memory, source)
    policy = MemoryPolicy.load(checkpoint(with_memory, weights))
    return PolicyAgent(memory, source, policy, with_memory)
