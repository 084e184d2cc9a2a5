"""The things of a view together with its newest map: named rooms, and what is where."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import scipy

from mmmem.backends.models import Models
from mmmem.backends.search_prompts import query_prompt, split_at_landmark
from mmmem.config.settings import RecallSettings
from mmmem.geometry import Array
from mmmem.memory.spatial.occupancy import Map, as_map
from mmmem.memory.spatial.paths import Grid, Mask
from mmmem.memory.spatial.relations import MISFITS, TOLERANCE, heights
from mmmem.memory.spatial.things import Thing
from mmmem.retrieval.rooms import UNKNOWN_KIND, Area, PosedFrames, rooms_on
from mmmem.retrieval.things import Sighted, Things, text_odds
from mmmem.retrieval.view import View
from mmmem.store.streams import Stream
from mmmem.types import Instance, Location, Moment, Pose, Relation, Room, unit_length

_SAME_KIND, _LIKELY_KIND = 0.012, 0.1
_ODDS_AT_A_LANDMARK, _ODDS_ELSEWHERE, _ODDS_A_METRE = 1.5, -8, 5
_ODDS_OF_A_PIECE = -4
_OFF_THE_FLOOR, _SURE_ODDS = 0.25, 0.5


class Scene:
    def __init__(self, view: View, models: Models, settings: RecallSettings) -> None:
        self.view, self.models, self._settings = view, models, settings
        self.things = Things.of(view, models, settings)

    @cached_property
    def stream(self) -> Stream | None:
        """The last written of those with poses."""
        posed = (stream for stream in self.view.streams.values() if stream.world)
        return max(posed, key=lambda stream: stream.last_write, default=None)

    @cached_property
    def map(self) -> Map | None:
        world = self.world
        tiles = self.view.store.worlds.tiles(world) if world else None
        return as_map(tiles, world) if world and tiles else None

    @cached_property
    def grid(self) -> Grid:
        assert self.map
        return Grid(self.map.corner, self.map.cell, self.map.cells.shape)

    @cached_property
    def here(self) -> Pose | None:
        """Where the camera was last."""
        recent = self.view.store.states.hierarchy(self.stream).recent if self.stream else []
        posed = [slot.pose for slot in recent if any(slot.pose)]
        return Pose.of(posed[-1], self.world or "") if posed else None

    @cached_property
    def world(self) -> str | None:
        return self.stream.world if self.stream else None

    @cached_property
    def areas(self) -> list[Area]:
        """The largest first."""
        return rooms_on(self.map, self.things, self._frames(), self.models) if self.map else []

    @cached_property
    def named(self) -> list[Sighted]:
        """The things on the map whose names are sure enough for an answer."""
        own = (each for each in self.things.named if each.best.seen_from.world == self.world)
        return [each for each in own if each.odds >= _SURE_ODDS]

    def area_at(self, point: Array) -> Area | None:
        return next((each for each in self.areas if each.floor[self.grid.index(point)]), None)

    def area_near(self, point: Array) -> Area | None:
        """The room of the nearest free floor, since a camera does not see what is at its feet."""

        def metres(area: Area) -> float:
            return float(np.linalg.norm(self.grid.centres()[area.floor] - point[:2], axis=1).min())

        return self.area_at(point) or min(self.areas, key=metres, default=None)

    def area_of(self, thing: Thing) -> Area | None:
        return next((each for each in self.areas if thing in each.things), None)

    def kinds_meant_by(self, text: str) -> Mask:
        """Which of `room_names` the text is, in any words. None is, if it is more like a thing."""
        embedding = self.models.encoder.encode_texts([query_prompt(text).rstrip(" 0123456789")])[0]
        cosines = self.models.room_embeddings @ embedding
        least = max(cosines.max() - _SAME_KIND, (self.models.name_embeddings @ embedding).max())
        return np.asarray(cosines >= least)

    def areas_called(self, text: str, least_chance: float = _LIKELY_KIND) -> list[Area]:
        """The rooms of that name or kind, or else the one that is likeliest to be such a room."""
        name = query_prompt(text).removeprefix("a ")
        if name[-1].isdigit() or name == UNKNOWN_KIND or not self.areas:
            return [area for area in self.areas if area.name == name]
        meant = self.kinds_meant_by(text)
        named = (area for area in self.areas if not area.name.startswith(UNKNOWN_KIND))
        if surely := [area for area in named if meant[area.kinds.argmax()]]:
            return sorted(surely, key=lambda area: -area.kinds[meant].sum())
        likeliest = max(self.areas, key=lambda area: area.kinds[meant].sum())
        return [likeliest] if likeliest.kinds[meant].sum() >= least_chance else []

    def odds(self, text: str) -> Array:
        """As `Things.odds`, but in "the mug on the desk" geometry judges the desk."""
        whole = self.things.odds(text)
        if not (parts := split_at_landmark(text)):
            return whole
        thing, relation, landmark = parts
        areas = self.areas_called(landmark) if relation == "in" else []
        # A landmark is often large and seen in pieces, so its less sure pieces count too.
        pieces = [] if areas else self.matching(landmark, _ODDS_OF_A_PIECE)
        anchors = pieces if pieces and pieces[0].odds >= 0 else []
        odds = np.maximum(whole, self.things.odds(thing))
        if not (areas or anchors):
            is_unplaced = relation == "in" or self.kinds_meant_by(landmark).any()
            return whole if is_unplaced else np.maximum(whole, odds - _ODDS_AT_A_LANDMARK)
        for row in np.flatnonzero(odds > _ODDS_ELSEWHERE).tolist():
            own = self.things.all[row]
            metres = (
                2.0 * (self.area_of(own) not in areas) if areas else _off(own, relation, anchors)
            )
            odds[row] += max(_ODDS_AT_A_LANDMARK - _ODDS_A_METRE * metres, _ODDS_ELSEWHERE)
        return np.asarray(odds)

    def matching(self, text: str, least_odds: float = 0) -> list[Sighted]:
        """Every instance of what the text describes, the surest first."""
        names = [text] * len(self.things.all)
        return self.things.joined(names, self.odds(text), least_odds) if names else []

    def places_called(self, text: str, least_odds: float = 0) -> Sequence[Area | Sighted]:
        """The rooms, or else the things on the map, that the text may mean. The surest is first."""
        is_a_name = any(query_prompt(area.name) == query_prompt(text) for area in self.areas)
        if is_a_name or self.kinds_meant_by(text).any():
            return self.areas_called(text, _LIKELY_KIND * np.exp(least_odds))
        return [e for e in self.matching(text, least_odds) if e.best.seen_from.world == self.world]

    def seen_in_a_frame(self, text: str) -> Location | None:
        """What has no depth, such as glass, still has the pose that it was seen from.

        A whole frame matches too easily, so it must fit the text better than any everyday name.
        """
        view, models = self.view, self.models
        mapped = {thing.seen_from.world for thing in self.things.all}
        if not (rows := np.flatnonzero(view.inside & self.posed_in(mapped))).size:
            return None
        embeddings = view.table.embeddings(rows)
        odds = text_odds(embeddings, text, models, self._settings, np.ones(len(rows), bool))
        cosines = embeddings @ models.encoder.encode_texts([query_prompt(text)])[0]
        if odds.max() >= 0:
            odds[cosines < (embeddings @ models.name_embeddings.T).max(axis=1) - 1e-3] = -np.inf
        if odds[best := odds.argmax()] < 0 or (self.things.odds(text) >= 0).any():
            return None
        moment = view.moment(int(rows[best]), float(cosines[best]))
        assert moment.pose
        confidence = round(float(scipy.special.expit(odds[best])), 3)
        return Location(None, moment.pose, moment.start, moment.end, moment, confidence)

    def posed_in(self, worlds: Collection[str | None]) -> Mask:
        """Which keyframes have a pose in one of these worlds."""
        table, streams = self.view.table, self.view.streams.values()
        own = np.isin(table.stream, [each.id for each in streams if each.world in worlds])
        return np.asarray(own & table.pose.any(axis=1))

    def support_of(self, body: Sighted) -> Sighted | None:
        """The named thing that it stands on. Of several, that is the surest."""
        floor = self.stream.settings.map.floor if self.stream else 0
        if heights(body)[0] < floor + _OFF_THE_FLOOR:
            return None
        larger = (each for each in self.named if each.size > 1.3 * body.size)
        return next((each for each in larger if _off(body.best, "on", [each]) <= TOLERANCE), None)

    def location(self, found: Sighted, score: float) -> Location:
        best, store = found.best, self.view.store
        stream = store.streams.with_id(best.stream)
        assert stream
        own = [thing for thing in found.things if thing.stream == best.stream]
        first, last = min(t.first_time for t in own), max(t.time for t in own)
        shown, last = round(best.crop_time, 3), round(last, 3)
        about = stream.date_of(shown), round(score, 4), found.name
        evidence = Moment(
            stream.name, shown, last, shown, *about, "things", store.worlds.jpeg(best)
        )
        position = tuple(best.position.round(3).tolist())
        return Location(position, best.seen_from, round(first, 3), last, evidence, found.confidence)

    def instance(self, found: Sighted) -> Instance:
        area, support = self.area_of(found.best), self.support_of(found)
        embedding = self.models.encoder.encode_texts([query_prompt(found.name)])[0]
        return Instance(
            **vars(self.location(found, float(unit_length(found.best.embedding) @ embedding))),
            name=found.name,
            size=round(found.size, 2),
            room=area.name if area else None,
            on=support.name if support else None,
        )

    def rooms(self) -> list[Room]:
        return [
            Room(
                name=area.name,
                confidence=round(float(area.kinds.max()), 3),
                centre=tuple(area.position.round(2).tolist()),
                area=round(float(area.floor.sum()) * self.grid.cell**2, 1),
                neighbours=[each.name for each in self.areas if area.touches(each)],
                things=[each.name for each in self.named if each.best in area.things],
                world=self.map.world,
            )
            for area in self.areas
            if self.map
        ]

    def _frames(self) -> PosedFrames:
        rows, table = np.flatnonzero(self.posed_in([self.world])), self.view.table
        return PosedFrames(rows, table.pose[rows], table.embeddings(rows))


def _off(thing: Thing, relation: Relation, anchors: list[Sighted]) -> float:
    """The metres by which it is not so related to any of the anchors."""
    others = (each for each in anchors if each.best.seen_from.world == thing.seen_from.world)
    misfits = (MISFITS[relation](thing, each) for each in others if thing not in each.surest)
    return min(misfits, default=np.inf)
