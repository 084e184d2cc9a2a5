"""Scene cuts by depth score, as in VideoLLaMB. Each scene becomes its weighted mean.

With c the cosine of two neighbours, and the peaks reached by climbing from it to either side,

    depth = left peak + right peak - 2 c

and the cuts are at the `size` - 1 greatest depths.
"""

import torch
from torch import Tensor

from mmmem.memory.policies import batched
from mmmem.memory.slots import Slots


@batched
def scene_cuts(slots: Slots, size: int) -> Slots:
    cuts = depth_scores(slots.points).argsort(dim=1, descending=True, stable=True)[:, : size - 1]
    return slots.merged(torch.zeros_like(slots.numbers).scatter(1, cuts + 1, 1).cumsum(1), size)


def depth_scores(points: Tensor) -> Tensor:
    """One for each pair of neighbours among [batch, count, numbers]."""
    cosines = torch.cosine_similarity(points[:, :-1], points[:, 1:], dim=2)
    return _peaks_before(cosines) + _peaks_before(cosines.flip(1)).flip(1) - 2 * cosines


def _peaks_before(cosines: Tensor) -> Tensor:
    rises = cosines.diff(dim=1, prepend=cosines[:, :1]) > 0
    numbers = torch.arange(cosines.shape[1], device=cosines.device)
    return cosines.gather(1, (numbers * rises).cummax(dim=1).values)
