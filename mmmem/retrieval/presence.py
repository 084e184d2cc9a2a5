"""The one rule for what is in view, which visits and alerts share. It never looks ahead."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.calibration import LEAST_DEVIATION, SURE
from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.io.images import from_jpeg
from mmmem.perception.background import SAME_VIEW
from mmmem.retrieval.view import View
from mmmem.store.embeddings import EmbeddingTable
from mmmem.types import Floats, Gap, Moment

# These are significances. A fixed camera shows little that could match by chance.
_TO_ARRIVE_AT_REST, _RISE, _SLACK = 2.4, 0.7, 0.8
_WORTH_DETECTING, _BEYOND_DOUBT = 1.0, 3.6
_HELD_SECONDS, _SAME_PLACE, _BLOCK = 2, 0.75, 4096


class Sought:
    """A text to look out for, with the detector's label for it if there is one."""

    def __init__(self, text: str, label: str | None, models: Models, settings: Settings) -> None:
        self.embedding: Floats = models.encoder.encode_texts([text])[0]
        self._background = models.calibration.embeddings
        self._weights = models.calibration.weights(text)
        self.contrast: Floats = self.embedding - self._weights @ self._background
        self.label, self.rules = label, settings.visits
        self.most_detections = settings.objects.keyframes_for_a_question
        self._models, self._least_score = models, settings.objects.min_score

    def of(self, embeddings: Floats) -> Floats:
        """The significance for each image, against how the background texts fit that image."""
        scores = embeddings @ self.contrast / self.deviations(embeddings)
        if self.rules.rival_margin is not None:
            rivals = (embeddings @ (self._background - self.embedding).T).max(axis=1)
            scores[rivals > self.rules.rival_margin] = -np.inf
        return np.asarray(scores, np.float32)

    def deviations(self, embeddings: Floats) -> Floats:
        cosines = embeddings @ self._background.T
        variances = (cosines - (cosines @ self._weights)[:, None]) ** 2 @ self._weights
        return np.asarray(np.sqrt(variances).clip(LEAST_DEVIATION))

    def significance(self, table: EmbeddingTable) -> Floats:
        """That of each keyframe: of its whole frame or of its best crop."""
        blocks = np.array_split(table.pooled, 1 + len(table.pooled) // _BLOCK)
        return table.best(np.concatenate(list(map(self.of, blocks))))

    def is_in_doubt(self, significance: Floats | float) -> NDArray[np.bool_]:
        """Whether the detector decides: a cat is much like a dog, and a far one like nothing."""
        is_between = (significance >= _WORTH_DETECTING) & (significance < _BEYOND_DOUBT)
        return np.asarray(is_between & (self.label is not None))

    def is_detected(self, jpeg: bytes) -> bool:
        found = self._models.detector.detect(from_jpeg(jpeg), self._least_score)
        return any(each.label == self.label for each in found)

    def moment(self, view: View, row: int, rows: Sequence[int] = ()) -> Moment:
        images = np.vstack([view.table.embeddings(row), view.table.crop_embeddings(row)])
        lead = float((images @ self.contrast).max())
        return view.moment(row, lead, rows, box=view.box(row, self.embedding))


class Look(NamedTuple):
    """One keyframe."""

    time: float
    significance: float
    embedding: Floats
    crops: Floats
    last_gap: float = -math.inf
    """When the last gap before it ended."""
    jpeg: Callable[[], bytes] = bytes
    """Gives nothing if the detector is not to see it."""

    @classmethod
    def at(
        cls, view: View, row: int, significance: float, gaps: Sequence[Gap], may_detect: bool
    ) -> "Look":
        table, time = view.table, float(view.table.start[row])
        last_gap = max((g.end for g in gaps if g.end <= table.time[row] + 0.01), default=-math.inf)
        seen = time, float(significance), table.embeddings(row), table.crop_embeddings(row)
        keyframes, keyframe = view.store.keyframes, int(table.id[row])
        return cls(*seen, last_gap, (lambda: keyframes.jpeg(keyframe)) if may_detect else bytes)


class Presence:
    """Follows one stream with hysteresis: arriving takes more than staying."""

    def __init__(self, sought: Sought) -> None:
        self._sought, self._rules = sought, sought.rules
        self._last: Look | None = None
        self._empty: Floats | None = None
        """The last still view without the visitor."""
        self._to_stay: float | None = None
        self._missed_since: float | None = None
        self._last_crop: Floats | None = None
        self._was_detected: bool | None = None
        self._pause = 0.0
        self.arrivals = 0

    def sees(self, look: Look, background: Floats | None) -> bool:
        """Takes the next keyframe and the usual view, if any, and says if the visitor is there."""
        last, self._last = self._last, look
        is_over = self._missed_since is not None and look.time - self._missed_since > self._pause
        if is_over or (last and last.last_gap != look.last_gap):
            self._to_stay = self._missed_since = self._last_crop = None
        elif last and self._to_stay is None and not len(last.crops):
            if look.time - last.time >= _HELD_SECONDS:
                self._empty = last.embedding
            elif self._empty is not None and self._empty @ last.embedding < SAME_VIEW:
                self._empty = None
        if background is not None and self._of(background) >= _BEYOND_DOUBT:
            background = None  # the visitor has stayed long enough to be the usual view
        empty = background
        # Crops are only cut while the camera stands still, or after a cut to a scene as dark.
        if empty is None and self._empty is not None and len(look.crops):
            empty = self._empty if look.embedding @ self._empty >= _SAME_PLACE else None
        if self._to_stay is None:
            needed = self._needed(look, empty)
            was_detected, self._was_detected = self._was_detected, self._detected(look)
            # What the encoder doubts must be detected twice, since once is often a look-alike.
            is_enough = look.significance >= needed or (was_detected and self._was_detected)
            if not is_enough or self._was_detected is False:
                return False
            self._was_detected = None
            self._to_stay = needed - self._rule("slack", _SLACK, look)
            if empty is not None:
                self._to_stay = max(self._to_stay, self._of(empty) + _RISE / 2)
            self.arrivals += 1
        elif not (look.significance >= self._to_stay or self._stays(look)):
            self._miss(look, self._empty if background is None else background)
            return False
        if len(look.crops) and (look.significance >= self._to_stay or self._last_crop is None):
            self._last_crop = look.crops[np.argmax(look.crops @ self._sought.contrast)]
        self._missed_since = None
        return True

    def _needed(self, look: Look, empty: Floats | None) -> float:
        if empty is None:
            return self._rule("min_score", SURE, look)
        # An empty doorway already resembles "someone at the door".
        above = self._of(empty) + self._rule("rise", _RISE, look)
        return max(self._rule("min_score_at_rest", _TO_ARRIVE_AT_REST, look), above)

    def _stays(self, look: Look) -> bool:
        """Someone who turns away, or hides the door that the text names, is still there."""
        if self._last_crop is not None and len(look.crops):
            cosines = look.crops @ self._last_crop
            if cosines.max() >= self._rules.same_thing:
                self._last_crop = look.crops[cosines.argmax()]
                return True
        return bool(self._detected(look))

    def _miss(self, look: Look, empty: Floats | None) -> None:
        """The empty view shows that the visitor has left, and other views may only hide it."""
        if self._missed_since is None:
            self._missed_since, self._pause = look.time, self._rules.pause_seconds
        if empty is not None and look.embedding @ empty >= SAME_VIEW:
            sooner = look.time - self._missed_since + self._rules.pause_seconds_at_rest
            self._pause = min(self._pause, sooner)

    def _detected(self, look: Look) -> bool | None:
        """None if the detector is not asked."""
        is_asked = self._was_detected or self._sought.is_in_doubt(look.significance)
        jpeg = look.jpeg() if is_asked else None
        return self._sought.is_detected(jpeg) if jpeg else None

    def _of(self, embedding: Floats) -> float:
        return float(self._sought.of(embedding[None])[0])

    def _rule(self, name: str, calibrated: float, look: Look) -> float:
        """A setting that is given is on the scale of cosines."""
        if (given := getattr(self._rules, name)) is None:
            return calibrated
        return float(given / self._sought.deviations(look.embedding[None])[0])
