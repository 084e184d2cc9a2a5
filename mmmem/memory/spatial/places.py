"""A graph of places: a node for each view that is new, and an edge for each way travelled.

The belief in a node is half its similarity to the present embedding, and half the last belief in it
or a neighbour. So a revisit is recognised by a run of alike views, as one corridor is from another.
Embeddings are compared without their mean, which holds all that the places have in common.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mmmem.config.settings import PlaceSettings
from mmmem.memory.slots import NO_POSE
from mmmem.types import Frame, Place, Pose

_LEAST_COSINE = 0.85
# Short of the whole mean, or a stream's first embeddings would be reduced to noise.
_CENTRING = 0.98
_ATTENTION_KEPT = 0.99
_WEIGHT_OF_NEIGHBOURS = 0.5
_TIME, _LAST_TIME, _VISITS, _BELIEF, _ATTENTION, _POSE = 0, 1, 2, 3, 4, slice(5, 12)


class PlaceGraph:
    def __init__(self, settings: PlaceSettings) -> None:
        self._settings = settings
        self.embeddings = torch.empty(0, dtype=torch.float16)
        self._nodes = torch.empty(0, 12, dtype=torch.float64)
        self._edges = torch.empty(0, 0, dtype=torch.bool)
        self._mean = torch.empty(0, dtype=torch.float32)
        self.current, self._count = -1, 0

    # Only in this mode can state be changed in place whichever mode the last caller was in.
    @torch.inference_mode()
    def add(self, frame: Frame, embedding: Tensor) -> None:
        if not (frame.pose or self._settings.without_poses):
            return
        self._count += 1
        self._mean = (
            embedding if self._count == 1 else torch.lerp(self._mean, embedding, 1 / self._count)
        )
        node = self._recognised(frame, embedding) if len(self.embeddings) else None
        node = self._new_node(frame, embedding) if node is None else node
        if node != self.current:
            self._nodes[node, _VISITS] += 1
            if self.current >= 0:
                self._edges[node, self.current] = self._edges[self.current, node] = True
        self.current, self._nodes[node, _LAST_TIME] = node, frame.time
        if len(self.embeddings) > self._settings.nodes:
            self._evict()

    @torch.inference_mode()
    def attend(self, weights: Tensor) -> None:
        """Records a reader's attention weight on each node, by which one is chosen to evict."""
        self._nodes[:, _ATTENTION] *= _ATTENTION_KEPT
        self._nodes[:, _ATTENTION] += weights[: len(self.embeddings)]

    def _recognised(self, frame: Frame, embedding: Tensor) -> int | None:
        embeddings, centre = self.embeddings.float(), _CENTRING * self._mean
        similarity = normalize(embeddings - centre) @ normalize(embedding - centre, dim=0)
        self.attend((10 * similarity).softmax(dim=0))
        reachable = self._edges | torch.eye(len(embeddings), dtype=torch.bool)
        belief = (similarity + (reachable * self._nodes[:, _BELIEF]).amax(dim=1)) / 2
        possible = embeddings @ embedding >= _LEAST_COSINE
        if frame.pose:
            here = torch.tensor(frame.pose.position, dtype=torch.float32)
            away = (self._nodes[:, _POSE][:, :3] - here).norm(dim=1)
            possible &= away <= self._settings.radius
        self._nodes[:, _BELIEF] = belief = belief * possible
        return int(belief.argmax()) if belief.max() >= self._settings.belief else None

    def _new_node(self, frame: Frame, embedding: Tensor) -> int:
        attention = float(self._nodes[:, _ATTENTION].median()) if len(self.embeddings) else 0
        pose = frame.pose.numbers() if frame.pose else NO_POSE
        row = [frame.time, frame.time, 0, 0, attention, *pose]
        self._nodes = torch.cat([self._nodes, torch.tensor([row], dtype=torch.float64)])
        self.embeddings = torch.cat([self.embeddings, embedding[None].half()])
        self._edges = torch.nn.functional.pad(self._edges, (0, 1, 0, 1))
        return len(self.embeddings) - 1

    def _evict(self) -> None:
        """Its neighbours are joined, so that the graph stays whole. The newest node is spared."""
        by = _ATTENTION if self._settings.forget == "least_attended" else _LAST_TIME
        node = int(self._nodes[:-1, by].argmin())
        edges = (self._edges | self._edges[node].outer(self._edges[node])).fill_diagonal_(False)
        kept = torch.arange(len(self.embeddings)) != node
        self.embeddings, self._nodes = self.embeddings[kept], self._nodes[kept]
        self._edges = edges[kept][:, kept]
        self.current -= 1

    def features(self) -> list[tuple[Tensor, float, tuple[float, ...]]]:
        """Feature, time and pose of each node after one graph convolution, then the global node."""
        if not len(self.embeddings):
            return []
        embeddings = self.embeddings.float()
        neighbours = normalize(self._edges.float(), p=1) @ embeddings
        mixed = normalize(embeddings + _WEIGHT_OF_NEIGHBOURS * neighbours)
        rows = [
            (feature, node[_LAST_TIME], tuple(node[_POSE]))
            for feature, node in zip(mixed, self._nodes.tolist(), strict=True)
        ]
        whole = self._mean, rows[self.current][1], NO_POSE
        return [*rows, whole] if self._settings.global_node else rows

    def places(self, source: str, world: str | None) -> list[Place]:
        return [
            Place(
                source=source,
                time=node[_TIME],
                last_time=node[_LAST_TIME],
                visits=int(node[_VISITS]),
                pose=Pose.of(node[_POSE], world) if world and any(node[_POSE]) else None,
                neighbours=edges.nonzero().flatten().tolist(),
            )
            for node, edges in zip(self._nodes.tolist(), self._edges, strict=True)
        ]

    def state_dict(self) -> dict[str, Tensor]:
        return {
            "places.keys": self.embeddings.clone(),
            "places.nodes": self._nodes.clone(),
            "places.edges": self._edges.triu().nonzero().contiguous().short(),
            "places.mean": self._mean.clone(),
            "places.counts": torch.tensor([self.current, self._count]),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.embeddings, self._mean = state["places.keys"].half(), state["places.mean"]
        self._nodes = state["places.nodes"].clone()
        self.current, self._count = state["places.counts"].tolist()
        edges = torch.zeros(len(self.embeddings), len(self.embeddings), dtype=torch.bool)
        edges[tuple(state["places.edges"].long().T)] = True
        self._edges = edges | edges.T
