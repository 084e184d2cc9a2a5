"""The tour: a walk to the middle of every room, with a look around in each. It seeks no object."""

import numpy as np
from numpy.random import Generator

from mmmem.embodied.rules import ROBOT, RULES, Action
from mmmem.embodied.world.body import AgentState, sees
from mmmem.embodied.world.house import House, Item
from mmmem.geometry import Array

_ARRIVED = 0.3


def make_tour(house: House, random: Generator) -> list[AgentState]:
    """Visits the nearest unvisited room each time, and ends in the room where it began."""
    middles = [_middle(house, number) for number in range(len(house.rooms))]
    first = middles.pop(random.integers(len(middles)))
    tour = [AgentState.facing_anywhere(first, random)]
    fields = [_field_to(house, middle) for middle in middles]
    while True:
        for _ in range(ROBOT.headings - 1):
            tour.append(tour[-1].after(Action.LEFT, house))
        if not fields:
            return [*tour, *_walk(house, tour[-1], _field_to(house, first))]
        here = house.grid.index(tour[-1].position)
        tour += _walk(house, tour[-1], fields.pop(int(np.argmin([each[here] for each in fields]))))


def first_seen(house: House, tour: list[AgentState]) -> dict[Item, int]:
    """Returns the objects that the tour shows, each with the number of its first frame."""
    frames = {
        item: next((number for number, state in enumerate(tour) if sees(house, state, item)), None)
        for item in house.objects
    }
    return {item: frame for item, frame in frames.items() if frame is not None}


def _middle(house: House, number: int) -> Array:
    room, centres = house.rooms[number], house.grid.centres()
    off_centre = np.linalg.norm(centres - room.box.mean(axis=0), axis=2)
    score = np.minimum(house.clearance, 0.7) * 4 - off_centre
    score[~room.holds(centres)] = -np.inf
    return np.asarray(centres[np.unravel_index(score.argmax(), score.shape)])


def _field_to(house: House, point: Array) -> Array:
    goal = np.zeros_like(house.walkable)
    goal[house.grid.index(point)] = True
    return house.distances_to(goal, careful=True)


def _walk(house: House, state: AgentState, field: Array) -> list[AgentState]:
    states: list[AgentState] = []
    while field[house.grid.index(state.position)] > _ARRIVED and len(states) < RULES.steps:
        turns = state.turns_down(field, house)
        for action in [*[Action.towards(turns)] * abs(turns), Action.FORWARD]:
            states.append(state := state.after(action, house))
    return states
