"""Scores the things of a world against a query, and joins those that are one instance.

A cosine alone takes a white bowl for a toilet. So the log-odds that a detector's thing is the one
sought also count how surely and how often it was detected, and whether its size fits the words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from mmmem.backends.calibration import thing_names
from mmmem.backends.models import Models
from mmmem.backends.search_prompts import hard_negatives, query_prompt, without_colour
from mmmem.config.settings import RecallSettings
from mmmem.geometry import Array
from mmmem.memory.spatial.relations import is_one_with
from mmmem.memory.spatial.things import Thing
from mmmem.retrieval.view import View
from mmmem.types import Floats, RGBImage, unit_length

# A logistic regression, fitted on training houses and on half of one real room's things.
_BY_COSINE, _BY_COLOUR, _BY_NOUN = 220, 200, 180
_BY_SIGHTINGS, _BY_OBJECTNESS, _BY_SIZE, _BIAS = 1, 3, 3, 3.8
_ENOUGH_SIGHTINGS, _SIZE_DEVIATION, _ANY_SIZE, _SAME_NAME = 8, 0.6, 0.03, 0.02
_BY_IMAGE_COSINE, _SHARE_FOR_AN_IMAGE = 60, 0.3
_LISTED_ODDS, _AS_SURE = -1.5, 4


@dataclass(frozen=True, eq=False)
class Sighted:
    """One instance: the thing that fits best, with the others that are views of it."""

    name: str
    odds: float
    """The log-odds that it is what `name` says."""
    things: list[Thing]
    surest: list[Thing]
    """Those that fit nearly as well as the best, which give its shape."""

    @property
    def best(self) -> Thing:
        return self.things[0]

    @property
    def confidence(self) -> float:
        return round(float(scipy.special.expit(self.odds)), 3)

    @property
    def size(self) -> float:
        return max(thing.size for thing in self.surest)

    @property
    def position(self) -> Array:
        return self.best.position

    @cached_property
    def points(self) -> Array:
        return np.concatenate([thing.points for thing in self.surest])


class Things:
    """Those of the view's worlds, least recently seen first."""

    def __init__(self, things: Sequence[Thing], models: Models, settings: RecallSettings) -> None:
        self.all, self._models, self._settings = things, models, settings
        self.is_there = np.array([not thing.is_gone for thing in things], bool)
        self._is_detected = np.array([bool(thing.objectness) for thing in things], bool)

    @classmethod
    def of(cls, view: View, models: Models, settings: RecallSettings) -> "Things":
        by_last_write = sorted(view.streams.values(), key=lambda stream: stream.last_write)
        worlds = filter(None, dict.fromkeys(stream.world for stream in by_last_write))
        return cls([t for each in worlds for t in view.store.worlds.things(each)], models, settings)

    @cached_property
    def embeddings(self) -> Floats:
        return unit_length(np.stack([thing.embedding for thing in self.all]))

    def cosines(self, text: str) -> Floats:
        return np.asarray(self.embeddings @ self._embedding(text))

    def odds(self, text: str) -> Array:
        odds = text_odds(self.embeddings, text, self._models, self._settings, self._is_detected)
        return odds + self._priors(self._embedding(text)[None])[:, 0]

    def image_cosines(self, image: RGBImage) -> Floats:
        return np.asarray(self.embeddings @ self._models.encoder.encode_pictures([image])[0][0])

    def image_odds(self, cosines: Floats) -> Array:
        lead = cosines - self._settings.min_thing_image_similarity
        return np.asarray(_BY_IMAGE_COSINE * lead + _SHARE_FOR_AN_IMAGE * self._quality)

    @cached_property
    def name_odds(self) -> Array:
        """[things, `thing_names`]."""
        embeddings = self._models.name_embeddings
        leads = self.embeddings @ embeddings.T - self._settings.min_thing_similarity
        return np.asarray(_BY_COSINE * leads + self._priors(embeddings))

    @cached_property
    def named(self) -> list[Sighted]:
        """Every instance under its likeliest everyday name, the surest first."""
        if not self.all:
            return []
        names, odds = list(thing_names()), self.name_odds
        return self.joined([names[n] for n in odds.argmax(axis=1)], odds.max(axis=1), _LISTED_ODDS)

    def joined(self, names: Sequence[str], odds: Array, least_odds: float) -> list[Sighted]:
        instances: list[Sighted] = []
        for row in np.argsort(-odds, kind="stable"):
            if odds[row] >= least_odds and self.is_there[row]:
                thing, name = self.all[row], names[row]
                same = (
                    each for each in instances if is_one_with(each.best, thing, each.name == name)
                )
                if instance := next(same, None):
                    instance.things.append(thing)
                    instance.surest.extend([thing] if odds[row] >= instance.odds - _AS_SURE else [])
                else:
                    instances.append(Sighted(name, float(odds[row]), [thing], [thing]))
        return instances

    def _embedding(self, text: str) -> Floats:
        return np.asarray(self._models.encoder.encode_texts([query_prompt(text)])[0])

    @cached_property
    def _quality(self) -> Array:
        sightings = np.clip([thing.sightings for thing in self.all], 1, _ENOUGH_SIGHTINGS)
        objectness = [thing.objectness or 1 for thing in self.all]
        quality = _BY_SIGHTINGS * np.log(sightings) + _BY_OBJECTNESS * np.log(objectness) + _BIAS
        return np.asarray(quality * self._is_detected)

    def _priors(self, texts: Floats) -> Array:
        """[things, texts]. A text's size is that of the everyday names which it resembles."""
        if not self._is_detected.any():
            return np.zeros((len(self.all), len(texts)))
        usual = np.array(list(thing_names().values()))
        shares = scipy.special.softmax(self._models.name_embeddings @ texts.T / _SAME_NAME, axis=0)

        def likelihood(sizes: Array) -> Array:
            deviations = np.log(sizes[:, None] / usual) / _SIZE_DEVIATION
            return np.asarray(np.exp(-(deviations**2) / 2) @ shares)

        fits = likelihood(np.array([t.size for t in self.all])) / likelihood(usual).max(axis=0)
        of_size = _BY_SIZE * np.log(fits + _ANY_SIZE) * self._is_detected[:, None]
        return np.asarray(self._quality[:, None] + of_size)


def text_odds(
    embeddings: Floats, text: str, models: Models, settings: RecallSettings, has_rivals: Array
) -> Array:
    """A colour must fit better than the others, and must not make up for the wrong noun."""
    encode = models.encoder.encode_texts
    cosines = embeddings @ encode([query_prompt(text)])[0]
    odds = _BY_COSINE * (cosines.astype(float) - settings.min_thing_similarity)
    if other_colours := hard_negatives(text):
        behind = cosines - (embeddings @ encode(other_colours).T).max(axis=1)
        odds = np.where(has_rivals | (behind > 0), odds + _BY_COLOUR * behind.clip(max=0), -np.inf)
        if has_rivals.any():
            nouns = embeddings @ encode([without_colour(text)])[0]
            behind = nouns - (embeddings @ models.name_embeddings.T).max(axis=1)
            odds += _BY_NOUN * behind.clip(max=0) * has_rivals
    return np.asarray(odds)
