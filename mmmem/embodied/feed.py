"""An agent that tours a house and then goes back to objects, as a live source."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from mmmem.embodied.agents.retrieval import RetrievalAgent
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.observations import Observation
from mmmem.embodied.rules import ROBOT
from mmmem.errors import MmmemError
from mmmem.sources.live import FeedContext, Pace, PendingFrame, RawFrame
from mmmem.types import Pose


def roam(house: str, context: FeedContext) -> Iterator[RawFrame]:
    steps, pace = count(), Pace(context.threads, context.speed)

    def send(observation: Observation) -> Iterator[RawFrame]:
        pending = PendingFrame(
            observation["rgb"],
            pace.wait_for(next(steps) * ROBOT.step_seconds),
            pose=Pose.of(observation["pose"], f"house {house}"),
            depth=observation["depth"],
            intrinsics=observation["intrinsics"],
        )
        yield RawFrame(pending.clock, lambda: pending, is_needed=True)
        with suppress(MmmemError):  # the recorder has reported it
            pending.written.result()

    with HouseEnv("object", int(house), tour=False) as env, context.open_memory() as memory:
        env.reset(seed=0)
        context.say("looking around")
        for view in env.tour():
            yield from send(view)
        for episode in count():
            (observation, _), is_over = env.reset(seed=episode), False
            agent = RetrievalAgent(memory, context.name, remembers=False)
            context.say(f"going back to {observation['goal']}")
            while not is_over:
                yield from send(observation)
                observation, _, terminated, truncated, _ = env.step(agent.act(observation))
                is_over = terminated or truncated
