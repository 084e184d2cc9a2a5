"""Runs many questions or searches from one file, and resumes them after an interruption."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmmem.errors import InputError
from mmmem.io.journal import digest, open_journal
from mmmem.io.outputs import check_is_outside_memories
from mmmem.io.paths import cache_part, private_file
from mmmem.io.tables import read_rows
from mmmem.io.terminal import Progress
from mmmem.qa.choice import checked_question
from mmmem.retrieval.query import checked_text, make_query

if TYPE_CHECKING:
    from mmmem.api import Memory

QUESTION_COLUMNS = "question", "questions"
QUERY_COLUMNS = "text", "query", "queries"


@dataclass(frozen=True)
class Request:
    id: Any
    """The row's own `id`, or else its number from 1."""
    text: str
    options: list[str]
    filters: dict[str, Any]


def read_requests(path: Path, columns: Sequence[str], filters: dict[str, Any]) -> list[Request]:
    """Checks every row before any is run. A row's own filters replace those in `filters`."""
    requests = []
    for number, row in enumerate(read_rows(path, columns), 1):
        row.check_are_no_dates("after", "before")
        source = row.get("source")
        own = {name: row.when(name) for name in ("after", "before")}
        own["source"] = source and str(source)
        chosen = filters | {name: value for name, value in own.items() if value is not None}
        text, options = row.get(*columns), row.options()
        try:
            text = checked_text("" if text is None else str(text), columns[0])
            make_query(text, **chosen)
            text, options = checked_question(text, options)
        except InputError as error:
            raise row.error(error) from None
        requests.append(Request(row.cells.get("id", number), text, options, chosen))
    return requests


def ask_all(
    memory: "Memory", requests: Sequence[Request], out: Path | None = None
) -> Iterator[dict[str, Any]]:
    def ask(request: Request) -> dict[str, Any]:
        answer = memory.ask(request.text, request.options, **request.filters)
        return {"question": request.text} | answer.to_json()

    return _resumable(memory, requests, ask, ["ask"], out)


def search_all(
    memory: "Memory",
    requests: Sequence[Request],
    k: int,
    always: bool,
    out: Path | None = None,
    judge: bool = False,
) -> Iterator[dict[str, Any]]:
    def search(request: Request) -> dict[str, Any]:
        moments = memory.search(request.text, k, always=always, judge=judge, **request.filters)
        return {"text": request.text, "moments": [moment.to_json() for moment in moments]}

    return _resumable(memory, requests, search, ["search", k, always, judge], out)


def _resumable(
    memory: "Memory",
    requests: Sequence[Request],
    work: Callable[[Request], dict[str, Any]],
    job: list[Any],
    out: Path | None,
) -> Iterator[dict[str, Any]]:
    """Yields all results in order, resumed ones too. Without `out`, the journal is in the cache."""
    store, settings = memory.store, memory.settings
    # Captions are left out of the digest, since questions add some as they run.
    streams = [(stream.fingerprint, stream.frames_seen) for stream in store.streams.all()]
    contents = [store.folder, streams, store.texts.version(), store.revision().number]
    context = digest(job, contents, settings.model_dump(), settings.code_fingerprint())
    keys = [digest(context, asdict(request)) for request in requests]
    path = out or private_file(cache_part("batches") / f"{digest(keys)}.jsonl")
    check_is_outside_memories(path)
    with open_journal(path) as journal:
        done = sum(key in journal.records for key in keys)
        with Progress("Working", len(keys), "rows", done) as bar:
            for key, request in zip(keys, requests, strict=True):
                if key not in journal.records:
                    journal.add(key, {"id": request.id} | work(request))
                    bar.advance()
                bar.clear()
                yield journal.records[key]
    if out is None:
        path.unlink(missing_ok=True)
