"""Where things are: their positions, the place graph and the occupancy map."""

from itertools import compress

import numpy as np
import scipy

from mmmem.backends.calibration import SURE
from mmmem.backends.models import Models
from mmmem.config.settings import RecallSettings
from mmmem.geometry import Array
from mmmem.memory.spatial.occupancy import Map, as_map
from mmmem.memory.spatial.relations import is_one_with
from mmmem.memory.spatial.things import Thing
from mmmem.retrieval.frames import score
from mmmem.retrieval.peaks import hits
from mmmem.retrieval.scene import Scene
from mmmem.retrieval.things import Sighted, Things
from mmmem.retrieval.tiers import at_its_end, present_stream
from mmmem.retrieval.view import View
from mmmem.store.store import Store
from mmmem.types import Floats, Location, Place, Pose, Query

# Crops that score within this of the best are taken for the same thing, seen in another place.
_SAME_TEXT_SCORE, _SAME_IMAGE_SCORE, _SAME_LOOK = 0.015, 0.03, 0.85


def locate(
    view: View, query: Query, models: Models, settings: RecallSettings, always: bool
) -> Location | None:
    """Searches the things, and then the frames, which give only the pose that it was seen from."""
    scene = Scene(view, models, settings)
    if not (things := scene.things).all:
        view = view.masked(np.asarray(view.table.pose.any(axis=1)))
        return _among_keyframes(view, query, models, settings, always)
    odds, scores, margin = _odds(scene, query)
    matches = odds >= 0
    if (there := matches & things.is_there).any():
        # What is left may merely resemble a thing that is gone.
        if scores[there].max() < scores[matches].max() - 2 * margin:
            return None
        best = _where_it_is_now(things, np.where(there, odds, -np.inf), scores, margin)
    elif matches.any():
        return None
    elif not always and (seen := _among_frames(scene, query, settings)):
        return seen
    elif always and things.is_there.any():
        best = int(np.lexsort((scores, odds, things.is_there))[-1])
    else:
        return None
    thing = things.all[best]
    views = [each for each in compress(things.all, there) if is_one_with(thing, each, True)]
    found = Sighted("", float(odds[best]), [thing, *views], [thing])
    return scene.location(found, float(scores[best]))


def _odds(scene: Scene, query: Query) -> tuple[Array, Floats, float]:
    """The log-odds and the cosine of each thing, and the margin within which cosines are alike."""
    things = scene.things
    if query.picture is None:
        assert query.text is not None
        return scene.odds(query.text), things.cosines(query.text), _SAME_TEXT_SCORE
    odds = things.image_odds(cosines := things.image_cosines(query.picture))
    both = odds if query.text is None else np.minimum(odds, scene.odds(query.text))
    return both, cosines, _SAME_IMAGE_SCORE


def _where_it_is_now(things: Things, odds: Array, scores: Floats, margin: float) -> int:
    """The best fit, unless its like has turned up elsewhere since that was last seen."""
    best = int(odds.argmax())
    old = things.all[best]

    def came_later(thing: Thing) -> bool:
        is_later = thing.stream != old.stream or thing.first_time > old.time
        return is_later and not is_one_with(old, thing, True)

    alike = np.isfinite(odds) & (scores >= scores[best] - margin)
    alike &= things.embeddings @ things.embeddings[best] >= _SAME_LOOK
    later = [r for r in np.flatnonzero(alike).tolist() if r > best and came_later(things.all[r])]
    if not later or things.all[best].is_furniture:
        return best
    here = [row for row in later if is_one_with(things.all[later[-1]], things.all[row], True)]
    return max(here, key=lambda row: odds[row])


def _among_frames(scene: Scene, query: Query, settings: RecallSettings) -> Location | None:
    view, mapped = scene.view, {thing.seen_from.world for thing in scene.things.all}
    unmapped = view.masked(scene.posed_in({each.world for each in view.streams.values()} - mapped))
    found = _among_keyframes(unmapped, query, scene.models, settings)
    return found or (scene.seen_in_a_frame(query.text or "") if query.picture is None else None)


def _among_keyframes(
    view: View, query: Query, models: Models, settings: RecallSettings, always: bool = False
) -> Location | None:
    if not view.inside.any():
        return None
    scores = score(view, query, models, settings)
    found = list(hits(view, scores, always))
    alike = (hit for hit in found if hit.score >= found[0].score - scores.join_margin / 2)
    if (hit := max(alike, key=lambda hit: view.position(hit.best), default=None)) is None:
        return None
    moment = hit.moment(view)
    pose = Pose.of(view.table.pose[hit.best], view.stream_of(hit.best).world or "")
    confidence = float(scipy.special.expit(scores.significance[hit.best] - SURE))
    confidence = max(confidence, 0.5) if scores.matches[hit.best] else min(confidence, 0.49)
    return Location(None, pose, moment.start, moment.end, moment, round(confidence, 3))


def places_of(view: View) -> list[Place]:
    if (stream := present_stream(at_its_end(view))) is None:
        return []
    return view.store.states.hierarchy(stream).places.places(stream.name, stream.world)


def map_of(store: Store, source: str | None) -> Map | None:
    streams = [store.streams.named(source)] if source else store.streams.all()
    posed = (stream for stream in streams if stream.world)
    last = max(posed, key=lambda stream: stream.last_write, default=None)
    world = last and last.world
    return as_map(tiles, world) if world and (tiles := store.worlds.tiles(world)) else None
