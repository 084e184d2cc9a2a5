"""Trains the memory policy to imitate the shortest path, from demonstrations in many houses.

Rendering and encoding a tour takes a hundred times as long as drawing a house. So a few real tours
supply the cosines between goals and memories, which are reused in the floor plans of many houses.
"""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from mmmem.api import Memory
from mmmem.backends.search_prompts import query_prompt
from mmmem.embodied.agents.policy import BEARINGS, DIRECTIONS, RAY_LENGTH, MemoryPolicy
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.observations import remember
from mmmem.embodied.rules import ROBOT, RULES
from mmmem.embodied.world.body import AgentState, sees
from mmmem.embodied.world.house import House, Item, make_house
from mmmem.embodied.world.tour import make_tour
from mmmem.geometry import Array
from mmmem.io.terminal import Progress
from mmmem.memory.tokens import ABSTRACT, THINGS, Tokens

log = logging.getLogger(__name__)

_SLOTS, _GOALS_IN_A_HOUSE, _STOP_WITHIN = 64, 6, RULES.success_within - 0.15
BATCH = 128


@dataclass(frozen=True)
class Cosines:
    """One goal's cosines in a real memory: to its own thing, to the others, and to the slots."""

    goal: float
    things: Array
    slots: Array


@dataclass(frozen=True, eq=False)
class Demonstration:
    """One goal in one house. The first three fields are per memory row, the rest per state."""

    cosines: Array
    poses: Array
    tiers: Array
    in_view: Array
    """[agent states, memory rows]."""
    own_poses: Array
    scans: Array
    labels: Array


def real_cosines(houses: Sequence[int], **models: Any) -> Iterator[Cosines]:
    with HouseEnv() as env:
        for number in houses:
            env.reset(seed=0, options={"house": number})
            with Memory(preset="smt", **models) as memory:
                for observation in env.tour():
                    remember(memory, observation, "tour")
                tokens = memory.tokens()
                texts = [query_prompt(item.name) for item in env.seen]
                goals = memory.models.encoder.encode_texts(texts)
            things = (tokens.mask & (tokens.tier == THINGS)).numpy()
            slots = (tokens.mask & (tokens.tier == ABSTRACT)).numpy()
            for item, cosines in zip(env.seen, goals @ tokens.features.numpy().T, strict=True):
                near = np.linalg.norm(tokens.pose[:, :3].numpy() - item.centre, axis=1) < 0.5
                if (own := things & near).any():
                    yield Cosines(cosines[own].max(), cosines[things & ~near], cosines[slots])


def demonstrations_of(
    number: int, measured: Sequence[Cosines], places: int
) -> Iterator[Demonstration]:
    house, random = make_house(number), np.random.default_rng(number)
    tour = list({(s.x, s.y): s for s in make_tour(house, random)}.values())
    sampled = np.linspace(0, len(tour) - 1, _SLOTS, dtype=int)
    slots = [tour[index].pose.numbers() for index in sampled]
    things = [*house.objects, *random.choice(np.array(house.furniture), 17)]
    for goal in random.permutation(len(house.objects))[:_GOALS_IN_A_HOUSE]:
        cosines = measured[int(random.integers(len(measured)))]
        # A real memory has about twice as many things, so its strongest distractor is always kept.
        drawn = random.choice(cosines.things, len(things) - 2)
        distractors = random.permutation([cosines.things.max(), *drawn])
        noise = random.normal(0, 0.06, (len(things), 3))
        centres = np.array([item.centre for item in things]) + noise
        states, labels = _expert(house, things[goal], places, random)
        slot_cosines = random.choice(cosines.slots, _SLOTS)
        yield Demonstration(
            cosines=np.concatenate([slot_cosines, np.insert(distractors, goal, cosines.goal)]),
            poses=np.concatenate([slots, np.pad(centres, [(0, 0), (0, 4)])]),
            tiers=np.repeat([ABSTRACT, THINGS], [_SLOTS, len(things)]),
            in_view=np.pad(_in_view(house, states, things, goal), [(0, 0), (_SLOTS, 0)]),
            own_poses=np.array([state.pose.numbers() for state in states]),
            scans=_scans(house, states),
            labels=labels,
        )


def _expert(
    house: House, goal: Item, count: int, random: Generator
) -> tuple[list[AgentState], Array]:
    """Samples states with the expert's actions. Half face about the right way, as in episodes."""
    centres = house.grid.centres()
    arrived = house.reach(goal) & (np.linalg.norm(centres - goal.centre[:2], axis=2) < _STOP_WITHIN)
    field = house.distances_to(arrived if arrived.any() else house.reach(goal), careful=True)
    reachable = np.isfinite(field)
    weights = 1 + 4 * np.exp(-field[reachable])
    states, labels = [], []
    for x, y in random.choice(centres[reachable], count, p=weights / weights.sum()).tolist():
        state = AgentState(x, y, int(random.integers(DIRECTIONS)))
        if random.random() < 0.5:
            best = state.turns + state.turns_down(field, house)
            state = AgentState(x, y, best + int(random.integers(-1, 2)))
        is_there = field[house.grid.index(state.position)] == 0
        states.append(state)
        labels.append(DIRECTIONS if is_there else state.turns_down(field, house) % DIRECTIONS)
    return states, np.array(labels)


def _in_view(house: House, states: list[AgentState], things: list[Item], goal: int) -> Array:
    """Visibility is exact for the goal. Other things need only be ahead and in the same room."""
    eyes, yaws = np.array([s.position for s in states]), np.array([s.yaw for s in states])
    offsets = np.array([item.centre for item in things])[:, :2] - eyes[:, None, :2]
    bearings = np.arctan2(offsets[..., 1], offsets[..., 0]) - yaws[:, None]
    ahead = np.cos(bearings) > np.cos(BEARINGS[-1])
    in_view = ahead & np.array([house.rooms[item.spot.room].holds(eyes) for item in things]).T
    for place in np.flatnonzero(ahead[:, goal]):
        in_view[place, goal] = sees(house, states[place], things[goal])
    return np.asarray(in_view)


def _scans(house: House, states: list[AgentState]) -> Array:
    angles = np.array([state.yaw for state in states])[:, None, None] + BEARINGS[:, None]
    metres = np.arange(ROBOT.radius, RAY_LENGTH, house.grid.cell)
    rays = np.stack([np.cos(angles) * metres, np.sin(angles) * metres], axis=-1)
    points = np.array([state.position[:2] for state in states])[:, None, None] + rays
    hits = np.where(house.solid[house.grid.index(points)], metres, RAY_LENGTH)
    return np.asarray(hits.min(axis=2))


def train(
    demonstrations: Sequence[Demonstration], with_memory: bool, steps: int, seed: int = 0
) -> MemoryPolicy:
    torch.manual_seed(seed)
    data = {
        name: torch.tensor(np.stack([vars(each)[name] for each in demonstrations]))
        for name in vars(demonstrations[0])
    }
    if not with_memory:  # the slots would be masked throughout
        things = data["tiers"][0] == THINGS
        data |= {name: data[name][:, things] for name in ("cosines", "poses", "tiers")}
        data["in_view"] = data["in_view"][..., things]
    policy, losses = MemoryPolicy(), deque[float](maxlen=100)
    optimiser = torch.optim.AdamW(policy.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, steps, pct_start=0.1)
    with Progress("Training", steps, "steps") as bar:
        for _ in range(steps):
            loss = _loss(policy, data, with_memory)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 1)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
            bar.advance()
    log.info("Mean loss of the last %d steps: %.3f", len(losses), fmean(losses))
    return policy.eval()


def _loss(policy: MemoryPolicy, data: dict[str, Tensor], with_memory: bool) -> Tensor:
    demos, states = (torch.randint(size, (BATCH,)) for size in data["labels"].shape)
    mask, labels = data["in_view"][demos, states], data["labels"][demos, states]
    if with_memory:  # every row is visible, but for a dropout of the slots
        mask = torch.rand(mask.shape) > 0.1 * (data["tiers"][0] != THINGS)
    cosines, poses = data["cosines"][demos].float(), data["poses"][demos].float()
    tokens = Tokens(cosines, mask, torch.zeros(mask.shape), poses, data["tiers"][demos])
    own_poses, scans = data["own_poses"][demos, states], data["scans"][demos, states]
    logits, _ = policy(tokens, own_poses.float(), scans.float())
    # The directions beside the best one are nearly as good.
    targets = torch.nn.functional.one_hot(labels, DIRECTIONS + 1).float()
    turns = targets[:, :-1]
    targets[:, :-1] = 0.8 * turns + 0.1 * (turns.roll(1, 1) + turns.roll(-1, 1))
    return torch.nn.functional.cross_entropy(logits, targets)
