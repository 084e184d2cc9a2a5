"""Operations that read a span in order: describe, list, steps, summarise and compare.

For an open question, each line is a sentence from the recording or a caption, with its time.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from mmmem.qa import frame_selection as select, statements
from mmmem.qa.captioning import with_captions
from mmmem.qa.evidence import Evidence
from mmmem.qa.operations.looking import for_the_model, side_of
from mmmem.qa.operations.ordering import order, what_is_next
from mmmem.qa.scope import Scope
from mmmem.qa.statements import MAX_LISTED
from mmmem.qa.transcript import SPOKEN, of_channel, spread
from mmmem.retrieval.tiers import coverage_rows
from mmmem.store.streams import Stream
from mmmem.store.tiers.summaries import Outline
from mmmem.types import Floats, Moment, Passage

_A_MOMENT_SECONDS, _SECONDS_OF_A_LINE, _SHARE_OF_A_TALK = 12, 8, 0.3
_SAME_SCENE, _LEAD_OF_A_STEP = 0.7, 0.08
_GIST_SENTENCES, _MAX_STEPS, _MIN_WORDS = 5, 14, 4
_OPENINGS = "Today we will learn how to make it.", "In this video I show you what it is about."
# A step is a sentence that is more like the first of these than like the second.
_INSTRUCTIONS = (
    "First, take it out and put it on the table.",
    "Next, add a little more and mix it in.",
    "Now press the button and wait for a minute.",
    "Then we cut it and turn it over.",
    "Pour it in slowly until it is full.",
    "Finally, remove it and let it rest.",
    "You're going to take the brush and spread it over the surface.",
    "Start by warming it up, and keep an eye on it.",
    "Once that is ready, put it back and switch it on.",
    "Click on the menu, and then choose the second entry.",
)
_CHATTER = (
    "Hello everyone, and welcome back to my channel.",
    "Today I am going to show you something that I really love.",
    "This is one of the most popular kinds in the world.",
    "That looks wonderful, and I hope you like it.",
    "Thanks for watching, and see you next time.",
    "Many people have asked me about this.",
    "My name is Sam, and in this video we will learn how to make it.",
    "The difference is that one has more of it, and the other is longer.",
    "That word basically means that it is bigger than usual.",
    "It comes from the south, where it has been known for centuries.",
)


def describe(scope: Scope) -> Evidence | None:
    """An end of the scope, or a few seconds of it, are left to the model."""
    if scope.options:
        return what_is_next(scope) or _whole(scope)
    is_brief = _seconds(scope) <= _A_MOMENT_SECONDS
    if scope.plan.channel and scope.has_words and not scope.plan.subjects:
        passages = of_channel(scope.view, scope.plan.channel, side_of(scope))
        return _read(scope, [], spread(passages, MAX_LISTED))
    if side_of(scope) or scope.plan.subjects:
        return None
    if is_brief or (len(scope.view.streams) == 1 and not scope.view.filtered):
        return _whole(scope) if is_brief else summarise(scope)
    return _in_order(scope, spread(_speech(scope), MAX_LISTED))


def _seconds(scope: Scope) -> float:
    view = scope.whole_view
    edges = (np.clip([s.first_time, s.end_time], *view.windows[s.id]) for s in _streams(scope))
    return float(sum(end - start for start, end in edges))


def _streams(scope: Scope) -> list[Stream]:
    view = scope.whole_view
    inside = (each for each in view.streams.values() if view.overlaps(each.id, 0, each.end_time))
    return sorted(inside, key=lambda each: view.order(each.id, 0))


def _speech(scope: Scope) -> list[Passage]:
    passages = of_channel(scope.view, "said") if scope.has_words else []
    return [each for each in passages if each.origin in SPOKEN]


def _is_a_talk(scope: Scope) -> bool:
    spoken = sum(each.end - each.start for each in _speech(scope))
    return spoken > 0 and (spoken >= _SHARE_OF_A_TALK * _seconds(scope) or not scope.has_frames)


def _whole(scope: Scope) -> Evidence | None:
    """Frames and passages from all over the scope, for the model."""
    settings, view = scope.settings, scope.view
    if side_of(scope) or not settings.answer.coverage_frames:
        return None
    if scope.has_frames and _seconds(scope) <= _A_MOMENT_SECONDS:
        rows = np.flatnonzero(view.inside)
        evenly = np.linspace(0, len(rows) - 1, min(len(rows), settings.answer.retrieved_frames))
        frames = [view.moment(int(row), 0) for row in rows[evenly.round().astype(int)]]
    else:
        frames = select.covering_frames(view, settings) if scope.has_frames else []
    passages = _speech(scope) if _is_a_talk(scope) else []
    words = [
        view.passage_moment(each, 0) for each in spread(passages, 3 * settings.answer.passages)
    ]
    return for_the_model(scope, frames, words) if frames or words else None


def _in_order(scope: Scope, passages: Sequence[Passage]) -> Evidence | None:
    """The passages, among the captions of frames that cover the scope."""
    view, settings = scope.view, scope.settings
    count = min(round(_seconds(scope) / _SECONDS_OF_A_LINE), settings.answer.coverage_frames)
    rows = coverage_rows(view, settings.abstract, count) if scope.has_frames and count else []
    frames = [view.moment(row, 0, view.table.event_rows(row).tolist(), "abstract") for row in rows]
    if not (passages or settings.captions.enabled or any(each.text for each in frames)):
        return _whole(scope)
    return _read(scope, frames, passages)


def _read(scope: Scope, frames: Sequence[Moment], passages: Sequence[Passage]) -> Evidence:
    view = scope.view
    words = [view.passage_moment(each, 0) for each in passages]
    captioned = with_captions(view, scope.inquiry, frames)

    def finish() -> Evidence:
        cited = [*(each for each in captioned() if each.text), *words]
        return Evidence(cited, told=statements.timeline(view, cited) or None)

    return Evidence([], finish=finish)


def _about_its_subject(scope: Scope) -> Scope:
    """Of several recordings, the one in which the subject is clearest."""
    if not (scope.plan.subjects and _streams(scope)[1:]):
        return scope
    if not (found := scope.occurrences(scope.subject)):
        return scope
    return scope.within(replace(scope.inquiry.query, sources=(found[0].source,)))


def steps(scope: Scope) -> Evidence | None:
    if scope.options:
        return order(scope) or _whole(scope)
    scope = _about_its_subject(scope)
    if not _is_a_talk(scope) or not (sentences := _sentences(scope)):
        return _in_order(scope, [])
    encode = scope.models.planner.sentences.encode_texts
    direction = encode(_INSTRUCTIONS).mean(axis=0) - encode(_CHATTER).mean(axis=0)
    leads = encode([each.text for each in sentences]) @ direction
    # An introduction also has a few such sentences, so the steps begin where they grow dense.
    first = int(np.cumsum([0, *(leads - _LEAD_OF_A_STEP)]).argmin())
    best = [n for n in np.argsort(-leads) if n >= first and leads[n] > _LEAD_OF_A_STEP / 2]
    best = best[:_MAX_STEPS]
    return _read(
        scope, [], [sentences[n] for n in best] if best[1:] else spread(sentences, _MAX_STEPS)
    )


def _sentences(scope: Scope) -> list[Passage]:
    spoken = _speech(scope)
    return spread([each for each in spoken if len(each.text.split()) >= _MIN_WORDS] or spoken, 400)


def _gist(scope: Scope, count: int) -> list[Passage]:
    """The most typical sentence in each of several equal parts. The first says what it is about."""
    sentences = _sentences(scope)
    encode = scope.models.sentence_encoder.encode_texts
    embeddings: Floats = encode([each.text for each in sentences])
    lengths = np.array([len(each.text) for each in sentences]).clip(max=80)
    typical = embeddings @ embeddings.mean(axis=0) * lengths**0.5
    parts = np.array_split(np.arange(len(sentences)), min(_GIST_SENTENCES, -(-len(sentences) // 2)))
    typical[parts[0]] *= 1 + 2 * embeddings[parts[0]] @ encode(_OPENINGS).mean(axis=0)
    return [sentences[part[typical[part].argmax()]] for part in parts[:count]]


def _title(scope: Scope) -> list[Passage]:
    """The longest text on screen before anyone speaks."""
    opening = takewhile(lambda each: each.origin == "screen", of_channel(scope.view, None))
    titles = [each for each in opening if len(each.text.split()) >= _MIN_WORDS]
    return sorted(titles, key=lambda each: len(each.text))[-1:]


def summarise(scope: Scope) -> Evidence | None:
    scope = _about_its_subject(scope)
    if scope.options:
        return _whole(scope)
    if _streams(scope)[1:] and not any(each.camera for each in _streams(scope)):
        return _a_line_for_each(scope) or _whole(scope)
    outline = _outline(scope, streams[0]) if len(streams := _streams(scope)) == 1 else None
    if outline and (outline.author or (scope.models.is_small and not _is_a_talk(scope))):
        return _chapters(scope, streams[0], outline)
    if _is_a_talk(scope) and scope.models.is_small:
        return _read(scope, [], [*_title(scope), *_gist(scope, _GIST_SENTENCES)])
    return _whole(scope)


def _outline(scope: Scope, stream: Stream) -> Outline | None:
    """The stream's kept summary, if the question is about all of it."""
    if scope.inquiry.query.is_timed:
        return None
    outline = scope.inquiry.store.summaries.of(stream)
    return outline if outline and outline.line else None


def _chapters(scope: Scope, stream: Stream, outline: Outline) -> Evidence:
    view, cited = scope.view, []
    for start, end, title in outline.headings:
        moment = view.moment_over(stream.id, start, end, (start + end) / 2, 0)
        cited.append(replace(moment, text=title, origin="caption", tier="abstract"))
    lines = [outline.line] * bool(outline.author) + [statements.timeline(view, cited)]
    return Evidence(cited, told="\n".join(lines))


def _a_line_for_each(scope: Scope, needs_texts: bool = True) -> Evidence | None:
    streams, parts = _streams(scope), list[tuple[Callable[[], list[Moment]], list[Moment]]]()
    for stream in streams[:MAX_LISTED]:
        own = scope.within(replace(scope.inquiry.query, sources=(stream.name,)))
        if (outline := _outline(scope, stream)) and outline.author:
            middle = stream.end_time / 2
            moment = own.view.moment_over(stream.id, 0, stream.end_time, middle, 0)
            parts.append((list, [replace(moment, text=outline.line, origin="caption")]))
            continue
        gist = _gist(own, 1 if streams[2:] else _GIST_SENTENCES) if _is_a_talk(own) else []
        rows = coverage_rows(own.view, scope.settings.abstract, 1) if own.has_frames else []
        frames = [own.view.moment(row, 0, tier="abstract") for row in rows]
        has_text = gist or scope.settings.captions.enabled or all(each.text for each in frames)
        if needs_texts and not has_text:
            return None
        said = [own.view.passage_moment(each, 0) for each in gist]
        parts.append((with_captions(own.view, own.inquiry, frames), said))

    def finish() -> Evidence:
        cited = [[*captioned(), *said] for captioned, said in parts]
        lines = [
            f"{stream.name} ({statements.length_of(stream.expected_end)})"
            + ":" * any(each.text for each in own)
            + "".join(f" {statements.text_of(each)}" for each in own if each.text)
            for stream, own in zip(streams, cited, strict=False)
        ]
        lines += [f"And {len(streams) - MAX_LISTED} more."] * (len(streams) > MAX_LISTED)
        return Evidence([each for own in cited for each in own], told="\n".join(lines))

    return Evidence([], finish=finish)


def compare(scope: Scope) -> Evidence | None:
    subjects = scope.plan.subjects
    if subjects and scope.passages(scope.inquiry.text):
        return None
    if subjects[1:] and scope.has_frames and not scope.plan.channel:
        frames = [select.best_frames(scope.view, scope.scores(each), 1)[0] for each in subjects]
        return for_the_model(scope, list(dict.fromkeys(frames)))
    if _streams(scope)[1:] and not subjects:
        return _whole(scope) if scope.options else _a_line_for_each(scope) or _whole(scope)
    return None


def list_all(scope: Scope) -> Evidence | None:
    if scope.options:
        return None
    encoder = scope.models.planner.sentences
    recordings = encoder.encode_texts(["videos", "recordings", "files", "cameras"])
    if (
        not scope.plan.subjects
        or (recordings @ encoder.encode_texts([scope.subject])[0]).max() > 0.8
    ):
        return (
            _a_line_for_each(scope, False) if _streams(scope)[1:] or scope.subject else steps(scope)
        )
    found = scope.passages(scope.subject) or scope.passages(scope.inquiry.text)
    if found and (scope.plan.channel or not scope.is_seen(scope.subject) or _is_a_talk(scope)):
        return _read(scope, [], [each.passage for each in found[:_MAX_STEPS]])
    if not scope.is_seen(scope.subject):
        return steps(scope) if _is_a_talk(scope) else None
    frames, kinds = list[Moment](), list[Floats]()
    for each in scope.seen(scope.subject):
        embedding = scope.view.table.embeddings(scope.view.row_of(each))
        if all(embedding @ other < _SAME_SCENE for other in kinds):
            frames.append(each)
            kinds.append(embedding)
    if not (scope.settings.captions.enabled and frames[1:]):
        return None  # what one scene holds is for the model to see
    return _read(scope, frames[: scope.settings.answer.coverage_frames], [])
