"""Words what the memory has computed: times, lengths, counts and quotations."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from mmmem.io.times import format_seconds
from mmmem.qa.evidence import quoted
from mmmem.retrieval.view import View
from mmmem.types import Moment

MAX_LISTED = 20


def time_of(moment: Moment, time: float) -> str:
    """A time of the moment's stream, with its local date if that is known."""
    if moment.at is None:
        return format_seconds(time)
    date = datetime.fromisoformat(moment.at) + timedelta(seconds=time - moment.time)
    return f"{format_seconds(time)} ({date.astimezone():%a %Y-%m-%d %H:%M:%S})"


def source_of(view: View, moment: Moment) -> str:
    """Names the recording, unless the memory has only one."""
    return f" in {moment.source}" if view.store.streams.count() > 1 else ""


def span_of(view: View, moment: Moment) -> str:
    return (
        f"{time_of(moment, moment.start)} to {format_seconds(moment.end)}{source_of(view, moment)}"
    )


def length_of(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    amounts = zip((*divmod(minutes, 60), second), ("hour", "minute", "second"), strict=True)
    parts = [f"{amount} {unit}{'s' * (amount != 1)}" for amount, unit in amounts if amount]
    return " ".join(parts) or "a second"


def times(count: int) -> str:
    return {1: "Once", 2: "Twice"}.get(count, f"{count} times")


def numbered(lines: Sequence[str]) -> str:
    listed = [f"{number}. {line}" for number, line in enumerate(lines[:MAX_LISTED], 1)]
    return "\n".join(listed + [f"And {len(lines) - MAX_LISTED} more."] * (len(lines) > MAX_LISTED))


def text_of(moment: Moment) -> str:
    """A caption stands as it is, and what was said or written stands in quotes."""
    return moment.text if moment.origin in ("caption", "correction") else quoted(moment.text)


def line_of(moment: Moment, names_source: bool) -> str:
    time = moment.start if moment.tier in ("text", "abstract") else moment.time
    return f"{format_seconds(time)}{f' {moment.source}' * names_source} {text_of(moment)}"


def timeline(view: View, moments: Iterable[Moment]) -> str:
    """A line for each moment in order of time. A caption is not repeated."""
    ordered = sorted(moments, key=lambda m: view.order(view.stream_named(m.source).id, m.start))
    firsts = {(m.source, m.text or m.time): m for m in reversed(ordered)}.values()
    names_source = len({each.source for each in ordered}) > 1
    return "\n".join(line_of(each, names_source) for each in ordered if each in firsts)
