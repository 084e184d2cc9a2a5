"""An agent whose network reads the memory by cross-attention. It has no map and no planner."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from mmmem.api import Memory
from mmmem.backends.search_prompts import query_prompt
from mmmem.embodied.observations import Observation, remember
from mmmem.embodied.rules import ROBOT, Action
from mmmem.errors import ModelError, first_line
from mmmem.geometry import Array, as_depth, heading, world_points, wrapped
from mmmem.io.paths import bundled
from mmmem.memory.reader import MemoryReader
from mmmem.memory.tokens import SPATIAL, THINGS, Tokens
from mmmem.types import Depth, Location, Pose

DIRECTIONS = ROBOT.headings
"""The policy has one output for each number of left turns, and a last one for stopping."""
RAYS, RAY_LENGTH = 20, 4.0
BEARINGS = math.radians(ROBOT.field_of_view) * ((np.arange(RAYS) + 0.5) / RAYS - 0.5)
_WIDTH, _QUERIES = 64, 4
_TEMPERATURE = 0.7


class MemoryPolicy(nn.Module):
    """A row's only feature is its cosine to the goal, so it finds things it was not trained on."""

    def __init__(self) -> None:
        super().__init__()
        self.present = nn.Sequential(
            nn.Linear(2 * RAYS, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, _QUERIES * _WIDTH)
        )
        self.reader = MemoryReader(2, _WIDTH, heads=4, layers=3)
        self.head = nn.Sequential(
            nn.Linear(_QUERIES * _WIDTH, 4 * _WIDTH),
            nn.GELU(),
            nn.Linear(4 * _WIDTH, DIRECTIONS + 1),
        )

    def forward(self, tokens: Tokens, pose: Tensor, scan: Tensor) -> tuple[Tensor, Tensor]:
        """Returns logits and attention weights. `tokens.features` are cosines, [batch, rows]."""
        cosines, mask = tokens.features, tokens.mask.bool() & (tokens.tier != SPATIAL)
        best = cosines.masked_fill(~mask | (tokens.tier != THINGS), 0).amax(dim=1, keepdim=True)
        near_best = torch.exp(60 * (cosines - best).clamp(max=0))
        features = torch.stack([20 * cosines - 2, near_best], dim=2)
        # Rows come from several streams, whose clocks cannot be compared.
        rows = replace(tokens, features=features, mask=mask, time=torch.zeros_like(tokens.time))
        present = self.present(torch.cat([scan / RAY_LENGTH, torch.exp(-2 * scan)], dim=1))
        read, attention = self.reader.attend(present.unflatten(1, (_QUERIES, -1)), rows, pose=pose)
        return self.head(read.flatten(1)), attention

    def save(self, path: Path) -> None:
        weights = {name: tensor.half() for name, tensor in self.state_dict().items()}
        safetensors.torch.save_file(weights, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        policy = cls()
        try:
            policy.load_state_dict(safetensors.torch.load_file(path))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            problem = f"cannot load the policy {path} ({first_line(error)}); train it again"
            raise ModelError(problem) from error
        return policy.eval()


def checkpoint(with_memory: bool, folder: Path | None = None) -> Path:
    name = "memory-policy" if with_memory else "memory-policy-no-memory"
    return (folder or bundled("models")) / f"{name}.safetensors"


def scan_of(depth: Depth, pose: Pose) -> Array:
    """Returns the metres to the nearest obstacle along each of `BEARINGS`."""
    points = world_points(depth, pose)[np.isfinite(depth.metres)]
    x, y = (points[(points[:, 2] > 0.12) & (points[:, 2] < 1.5), :2] - pose.position[:2]).T
    bearings = wrapped(np.arctan2(y, x) - heading(pose))
    rays = np.round((bearings - BEARINGS[0]) / (BEARINGS[1] - BEARINGS[0]))
    inside, scan = (rays >= 0) & (rays < RAYS), np.full(RAYS, RAY_LENGTH)
    np.minimum.at(scan, rays[inside].astype(int), np.hypot(x, y)[inside])
    return scan


class PolicyAgent:
    """Without `with_memory`, it is shown only the things that are in view."""

    recalled: Location | None = None

    def __init__(
        self, memory: Memory, source: str, policy: MemoryPolicy, with_memory: bool = True
    ) -> None:
        self._memory, self._source = memory, source
        self._policy, self._with_memory = policy, with_memory
        self._random = torch.Generator().manual_seed(0)
        self._planned: list[Action] = []
        self._has_turned = False

    def act(self, observation: Observation) -> Action:
        remember(self._memory, observation, self._source)
        if not self._planned:
            self._plan(self._logits(observation), bool(observation["collided"]))
        return self._planned.pop(0)

    def _plan(self, logits: Tensor, collided: bool) -> None:
        """Samples a direction. A large turn may not follow another, or it could oscillate."""
        if int(logits.argmax()) == DIRECTIONS:
            self._planned = [Action.STOP]
            return
        turns = (torch.arange(DIRECTIONS) + DIRECTIONS // 2) % DIRECTIONS - DIRECTIONS // 2
        barred = (turns.abs() > 1) & self._has_turned | (turns == 0) & collided
        probabilities = (logits[:-1] / _TEMPERATURE).masked_fill(barred, -torch.inf).softmax(dim=0)
        turn = int(turns[torch.multinomial(probabilities, 1, generator=self._random)])
        self._has_turned = abs(turn) > 1
        self._planned = [Action.towards(turn)] * abs(turn)
        if not self._has_turned:
            self._planned.append(Action.FORWARD)

    @torch.inference_mode()
    def _logits(self, observation: Observation) -> Tensor:
        (goal,) = self._memory.models.encoder.encode_texts([query_prompt(observation["goal"])])
        tokens = self._memory.tokens()
        tokens = replace(tokens, features=tokens.features @ torch.tensor(goal))
        if not self._with_memory:
            in_view = (tokens.tier == THINGS) & (tokens.time == observation["time"][0])
            tokens = replace(tokens, mask=tokens.mask & in_view)
        depth = as_depth(observation["depth"], observation["intrinsics"], observation["rgb"].shape)
        scan = torch.tensor(scan_of(depth, Pose.of(observation["pose"]))[None], dtype=torch.float32)
        pose = torch.tensor(observation["pose"][None], dtype=torch.float32)
        logits, attention = self._policy(Tokens.stack([tokens]), pose, scan)
        self._memory.attend(attention[0], self._source)
        return torch.as_tensor(logits[0])
