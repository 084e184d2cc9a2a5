"""Finds the recordings that a plan names, by their files or by their subjects."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from mmmem.errors import InputError, nearest
from mmmem.qa.scope import TIMED, Scope
from mmmem.retrieval.text import best_passages
from mmmem.store.streams import Stream
from mmmem.store.tiers.texts import content_words

_FILE = re.compile(r"\S+\.(?:mp4|mov|mkv|avi|webm|m4v|mts|mp3|wav|m4a)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+|\d+")
# These tell no recording from another.
_GENERIC = frozenset({"video", "videos", "clip", "recording", "file", "footage", "one", "cam"})
_MIN_SIGNIFICANCE = 2


def in_its_videos(scope: Scope) -> Scope:
    plan, query = scope.plan, scope.inquiry.query
    if names := [stream.name for text in plan.videos for stream in streams_named(scope, text)]:
        # All of that video resembles its name, so the name would only blur the search.
        text = re.sub("|".join(map(re.escape, plan.videos)), "the video", query.text or "")
        named = scope.within(replace(query, text=text, sources=tuple(dict.fromkeys(names))))
        return scope if _is_misnamed(scope, named) else named
    if plan.videos and not plan.subjects and plan.intent in TIMED:
        # "The drumming clip" may be a scene of a recording.
        scenes = tuple(filter(_words, plan.videos))
        return scope.with_plan(replace(plan, subjects=scenes))
    return scope


def _is_misnamed(whole: Scope, named: Scope) -> bool:
    """A word that was taken for a video's subject must not hide what is plainly elsewhere."""
    plan, streams = whole.plan, list(whole.whole_view.streams.values())
    if not plan.subjects or any(by_name(streams, each) for each in plan.videos):
        return False
    is_elsewhere = whole.is_sure_of(whole.subject) and not named.is_sure_of(whole.subject)
    question = whole.inquiry.text
    return is_elsewhere and whole.significance(question) > named.significance(question) + 1


def streams_named(scope: Scope, text: str) -> list[Stream]:
    """Returns none if nothing fits, so that an odd name leaves all recordings in view."""
    streams = list(scope.whole_view.streams.values())
    found = by_name(streams, text)
    if not found and streams and (file := _FILE.search(text)):
        meant = nearest(file[0], [each.name for each in streams])
        raise InputError(f"there is no {file[0]!r} to ask about; did you mean {meant!r}?")
    if not found and streams[1:]:
        found = _by_subject(scope, text)
    scope.notes.append(f"{text!r} is {', '.join(s.name for s in found[:5]) or 'any recording'}")
    return found


def _words(text: str) -> set[str]:
    words = _WORD.findall(" ".join(content_words(text)))
    return {word.lstrip("0") if word.isdigit() else word for word in words} - _GENERIC


def by_name(streams: list[Stream], text: str) -> list[Stream]:
    said = text.casefold().strip("\"'")
    if exact := [s for s in streams if said in (s.name.casefold(), (s.camera or "").casefold())]:
        return exact
    if file := _FILE.search(said):
        return [each for each in streams if PurePath(each.name.casefold()).name == file[0]]
    wanted = _words(text)
    shared = [len(wanted & _words(s.camera or s.name.rsplit(".", 1)[0])) for s in streams]
    most = max(shared, default=0)
    return [each for each, count in zip(streams, shared, strict=True) if count == most > 0]


def _by_subject(scope: Scope, text: str) -> list[Stream]:
    subject = " ".join(word for word in text.split() if word.casefold() not in _GENERIC) or text
    view, best = scope.view, dict[str, float]()
    if scope.has_frames:
        significance = scope.scores(subject).significance
        for stream in view.streams_inside():
            # A recording is named after what fills it, and not after one frame.
            best[stream.name] = float(np.quantile(significance[view.rows_of(stream.id)], 0.9))
    for each in best_passages(view, subject, scope.models, scope.settings.recall, 16):
        source = each.passage.source
        best[source] = max(best.get(source, -np.inf), each.significance)
    name = max(best, key=best.__getitem__, default="")
    return [view.stream_named(name)] if name and best[name] >= _MIN_SIGNIFICANCE else []
