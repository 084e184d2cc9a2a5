"""Scene cuts by depth score, as in VideoLLaMB. Each scene becomes its weighted mean.

With c the cosine of two neighbours, and the peaks reached by climbing from it to either side,

    depth = left peak + right peak - 2 c

and the cuts are at the `size` - 1 greatest depths.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from mmmem.memory.grouping import merged, points_of
from mmmem.memory.slots import Slot


def scene_cuts(slots: Sequence[Slot], size: int) -> list[Slot]:
    cuts = depth_scores(slots).argsort(descending=True, stable=True)[: size - 1].tolist()
    return merged(slots, accumulate(int(n - 1 in cuts) for n in range(len(slots))))


def depth_scores(slots: Sequence[Slot]) -> Tensor:
    """One for each pair of neighbours."""
    points = points_of(slots)
    cosines = torch.cosine_similarity(points[:-1], points[1:])
    return _peaks_before(cosines) + _peaks_before(cosines.flip(0)).flip(0) - 2 * cosines


def _peaks_before(cosines: Tensor) -> Tensor:
    values, peaks = cosines.tolist(), cosines.tolist()
    for index in range(1, len(values)):
        if values[index - 1] >= values[index]:
            peaks[index] = peaks[index - 1]
    return torch.tensor(peaks, dtype=torch.float32)
