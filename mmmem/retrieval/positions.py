"""Where things are: their positions, the place graph and the occupancy map."""

import numpy as np

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.backends.search_prompts import hard_negatives, query_prompt
from mmmem.config.settings import RecallSettings
from mmmem.memory.spatial.occupancy import Map, as_map
from mmmem.memory.spatial.things import Thing
from mmmem.retrieval.frames import score
from mmmem.retrieval.peaks import hits
from mmmem.retrieval.tiers import at_its_end, present_stream
from mmmem.retrieval.view import View
from mmmem.store.store import Store
from mmmem.types import Location, Moment, Place, Pose, Query, unit_length

# Crops that score within this of the best are taken for the same thing, seen in another place.
_SAME_TEXT_SCORE, _SAME_IMAGE_SCORE = 0.015, 0.03
_SAME_PLACE_METRES = 0.7


def locate(
    view: View, query: Query, models: Models, settings: RecallSettings, always: bool
) -> Location | None:
    """Searches the things, and then the frames of worlds without depth."""
    by_last_write = sorted(view.streams.values(), key=lambda stream: stream.last_write)
    worlds = dict.fromkeys(stream.world for stream in by_last_write)
    things = [thing for world in worlds if world for thing in view.store.worlds.things(world)]
    if found := _among_things(things, query, models.encoder, settings, always):
        return _at_thing(view.store, *found)
    # Frames with depth have had their things searched, and a whole frame matches too easily.
    mapped = {thing.seen_from.world for thing in things}
    unmapped = [s.id for s in view.streams.values() if s.world and s.world not in mapped]
    view = view.masked(np.isin(view.table.stream, unmapped) & view.table.pose.any(axis=1))
    return _among_keyframes(view, query, models, settings, always) if view.inside.any() else None


def _among_things(
    things: list[Thing], query: Query, encoder: Encoder, settings: RecallSettings, always: bool
) -> tuple[Thing, float] | None:
    if not things:
        return None
    embeddings = unit_length(np.stack([thing.embedding for thing in things]))
    if query.text is None:
        assert query.picture is not None
        scores = embeddings @ encoder.encode_pictures([query.picture])[0][0]
        matches, margin = scores >= settings.min_thing_image_similarity, _SAME_IMAGE_SCORE
    else:
        scores = embeddings @ encoder.encode_texts([query_prompt(query.text)])[0]
        matches, margin = scores >= settings.min_thing_similarity, _SAME_TEXT_SCORE
        if matches.any() and (others := hard_negatives(query.text)):
            matches &= scores > (embeddings @ encoder.encode_texts(others).T).max(axis=1)
    if always and not matches.any():
        matches = np.array([not thing.is_gone for thing in things])
    there = [row for row in np.flatnonzero(matches).tolist() if not things[row].is_gone]
    if not there or scores[there].max() < scores[matches].max() - 2 * margin:
        return None  # what is left merely resembles a thing that is gone
    newest = [row for row in there if scores[row] >= scores[there].max() - margin][-1]
    here = [
        row
        for row in there
        if np.linalg.norm(things[row].position - things[newest].position) < _SAME_PLACE_METRES
        and things[row].seen_from.world == things[newest].seen_from.world
    ]
    best = max(here, key=lambda row: scores[row])
    return things[best], float(scores[best])


def _at_thing(store: Store, thing: Thing, similarity: float) -> Location:
    stream = next(each for each in store.streams.all() if each.id == thing.stream)
    shown, time = round(thing.crop_time, 3), round(thing.time, 3)
    at, jpeg = stream.date_of(shown), store.worlds.jpeg(thing)
    evidence = Moment(stream.name, shown, time, shown, at, round(similarity, 4), "", "things", jpeg)
    position = tuple(thing.position.round(3).tolist())
    return Location(position, thing.seen_from, round(thing.first_time, 3), time, evidence)


def _among_keyframes(
    view: View, query: Query, models: Models, settings: RecallSettings, always: bool
) -> Location | None:
    scores = score(view, query, models, settings)
    found = list(hits(view, scores, always))
    alike = (hit for hit in found if hit.score >= found[0].score - scores.join_margin / 2)
    if (hit := max(alike, key=lambda hit: view.position(hit.best), default=None)) is None:
        return None
    moment = hit.moment(view)
    pose = Pose.of(view.table.pose[hit.best], view.stream_of(hit.best).world or "")
    return Location(None, pose, moment.start, moment.end, moment)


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
