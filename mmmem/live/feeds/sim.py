"""An agent that tours a house and then runs errands, steered by the memory that is watched."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

from mmmem.errors import MmmemError
from mmmem.live.addresses import Address, number_in
from mmmem.live.feed import Glimpse, Kind, Pace, Rig
from mmmem.live.inbox import Shot
from mmmem.values import Pose


def _parse(text: str, _: Path) -> Address | None:
    house = number_in(text, "sim")
    return None if house is None else Address("sim", house, text, f"house {house}")


def _roam(house: str, rig: Rig) -> Iterator[Glimpse]:
    from mmmem.embodied.agents.retrieval import RetrievalAgent
    from mmmem.embodied.env import HouseEnv
    from mmmem.embodied.observations import Observation
    from mmmem.embodied.rules import ROBOT

    steps, pace = count(), Pace(rig.crew, rig.speed)

    def shown(observation: Observation) -> Iterator[Glimpse]:
        shot = Shot(
            observation["rgb"],
            pace.wait_for(next(steps) * ROBOT.step_seconds),
            pose=Pose.of(observation["pose"], f"house {house}"),
            depth=observation["depth"],
            intrinsics=observation["intrinsics"],
        )
        yield Glimpse(shot.clock, lambda: shot, is_needed=True)
        with suppress(MmmemError):  # the recorder has reported it
            shot.written.result()

    with HouseEnv("object", int(house), tour=False) as env, rig.open_memory() as memory:
        env.reset(seed=0)
        rig.say("looking around")
        for view in env.tour():
            yield from shown(view)
        for errand in count():
            (observation, _), is_over = env.reset(seed=errand), False
            agent = RetrievalAgent(memory, rig.name, remembers=False)
            rig.say(f"going back to {observation['goal']}")
            while not is_over:
                yield from shown(observation)
                observation, _, terminated, truncated, _ = env.step(agent.act(observation))
                is_over = terminated or truncated


KIND = Kind(
    _parse,
    _roam,
    check=lambda house: import_module("mmmem.embodied.env"),  # says so if the extra is missing
    is_patient=lambda speed: True,
    preset="robot",
)
