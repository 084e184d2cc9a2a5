"""Times the first token from retrieved KV blocks, and from the same frames' visual tokens.

The first includes the retrieval and reading the blocks from disk. The second has its tokens in RAM.
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from statistics import median
from time import perf_counter

from mmmem import Query, load_settings
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.evaluation.replay import Replay, scratch_memory
from mmmem.memory.latent.tiers import as_piece
from mmmem.qa.answer import find_evidence
from mmmem.retrieval.latent import StoredQuestion
from mmmem.retrieval.view import view_of
from mmmem.sources.video_file import VideoFile
from mmmem.types import Clip


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("questions", type=Path, help="labelled as for mmmem eval")
    parser.add_argument("--seconds", type=float, default=160, help="of the video")
    parser.add_argument("--count", type=int, default=5, help="of the questions")


def run(given: Namespace) -> None:
    settings, from_kv, from_tokens = load_settings("rekv"), [], []
    with closing(ResultCache()) as cache, scratch_memory(settings, "auto", cache) as memory:
        Replay(VideoFile(given.video), memory).play_until(given.seconds)
        models, model = memory.models, memory.models.latent_llm()
        for item in read_labels(given.questions)[: given.count]:
            began = perf_counter()
            evidence = find_evidence(memory.store, Query(item.text), (), models, settings)
            model.generate([*evidence.shown(settings.answer), item.text], 1)
            from_kv.append(perf_counter() - began)
            with view_of(memory.store, Query()) as view:
                question = StoredQuestion(item.text, (), view, models)
                blocks = sorted(question.retrieve(settings.latent.retrieved), key=lambda s: s.time)
                pieces = list(map(as_piece, question.frames_like(blocks, None)))
            began = perf_counter()
            model.generate([Clip(pieces, given.seconds), item.text], 1)
            from_tokens.append(perf_counter() - began)
    kv, tokens = median(from_kv), median(from_tokens)
    print(
        f"{len(pieces)} frames: {kv:.2f} s from KV, {tokens:.2f} s from tokens, {tokens / kv:.1f}x"
    )
