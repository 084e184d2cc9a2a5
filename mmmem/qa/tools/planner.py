"""Lets a served model answer by calling the tools that read, within a budget."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from mmmem.backends.models import Models
from mmmem.config.settings import AgentSettings, Settings
from mmmem.errors import InputError, MmmemError, RefusedError
from mmmem.io.images import from_jpeg
from mmmem.io.times import parse_when
from mmmem.qa.choice import LETTERS, lettered
from mmmem.qa.evidence import Evidence, quoted
from mmmem.qa.tools.declaration import Json, Picture, as_json, called, exact_time, schema_of
from mmmem.qa.tools.toolbox import ABOUT, DEFAULT_FRAMES, Tools
from mmmem.store.store import Store
from mmmem.types import Moment, Query, Step

if TYPE_CHECKING:
    from mmmem.backends.served_llm import ServedVideoLLM

log = logging.getLogger(__name__)

_TURN_TOKENS, _MAX_CITED, _MAX_TRACED, _SLACK_SECONDS = 1024, 24, 8, 2
_RULES = (
    "Answer the user's question from the memory alone, in the question's language. {about} "
    "You may make {calls} calls and see {frames} pictures in all, so plan them. End by calling "
    "`answer`. It is now {now}."
)
_UNPARSED_CALL = re.compile(r'<tool_call>|<function[=_]|\[TOOL_CALLS\]|"(?:arguments|parameters)":')
_NO_PICTURES = "Your pictures are used up."
_SPENT = "Your calls are used up. Call `answer` now."


@dataclass(frozen=True)
class _Verdict:
    text: str
    times: Sequence[float | str] = ()
    sources: Sequence[str] = ()
    option: str | None = None
    found: bool = True


def _answer(
    text: Annotated[str, Field(description="For the user, in a few sentences")] = "",
    times: Annotated[
        list[float | str] | None, Field(description="Of the frames and lines that show it")
    ] = None,
    sources: Annotated[list[str] | None, Field(description="The source of each time")] = None,
    option: Annotated[str | None, Field(description="Its letter, if there are options")] = None,
    found: Annotated[bool, Field(description="False if the recording does not show it")] = True,
) -> _Verdict:
    """Gives the final answer, and cites what it rests on."""
    return _Verdict(text, times or (), sources or (), option, found)


def by_tools(
    store: Store,
    query: Query,
    options: Sequence[str],
    models: Models,
    settings: Settings,
    earlier: Sequence[tuple[str, str]] = (),
) -> Evidence | None:
    """Returns None if the model cannot or does not call tools. `earlier` has a chat's turns."""
    agent = settings.agent
    has_own_way = agent.method != "looking" or agent.rounds > 1 or settings.latent.method
    if has_own_way or not (agent.calls and (model := models.tool_caller)):
        return None
    # An earlier answer may quote the recording.
    history = (f"Earlier I asked {quoted(q)}, and was told {quoted(a)}." for q, a in earlier)
    question = "\n".join([*history, query.text or ""])
    question += f"\n{lettered(options)}" if options else ""
    tools = Tools(store, models, settings, query, read_only=True)
    session = _Session(model, tools, agent, question)
    try:
        verdict = session.run()
    except RefusedError as error:
        (log.warning if model.takes_tools else log.debug)("No tools are used, since %s", error)
        return None
    if not (verdict and session.has_read) or _UNPARSED_CALL.search(verdict.text):
        return None
    moments = _cited(verdict, session.moments, session.trace)
    if options:
        return Evidence(moments, _chosen(verdict, options), trace=session.trace)
    if not (told := verdict.text.strip() or None) or verdict.found:
        return Evidence(moments * verdict.found, told=told, trace=session.trace)
    return Evidence([], told=told, trace=session.trace, abstains=True)


class _Session:
    def __init__(
        self, model: "ServedVideoLLM", tools: Tools, settings: AgentSettings, question: str
    ) -> None:
        self._model, self._tools = model, tools
        self._calls_left, self._frames_left = settings.calls, settings.pictures
        now = datetime.now().astimezone().strftime("%A %Y-%m-%dT%H:%M%z")
        rules = _RULES.format(about=ABOUT, calls=settings.calls, frames=settings.pictures, now=now)
        self._messages: list[Json] = [
            {"role": "system", "content": rules},
            {"role": "user", "content": question},
        ]
        self.trace: list[Step] = []
        self.moments: list[Moment] = []
        self.has_read = False

    def run(self) -> _Verdict | None:
        reading, final = self._tools.schemas(), [schema_of(_answer, "answer")]
        for _ in range(self._calls_left + 2):
            offered = reading + final if self._calls_left > 0 else final
            message = self._model.converse(self._messages, offered, _TURN_TOKENS)
            if not (calls := _calls_in(message, len(self._messages))):
                return _Verdict(message["content"]) if message["content"].strip() else None
            # Gemini wants its calls back as it made them, with their signatures.
            echo = {"content": message["content"], "tool_calls": list(map(_parseable, calls))}
            self._messages.append({"role": "assistant"} | echo)
            pictures: list[Picture] = []
            for call in calls:
                name, arguments = str(call["function"].get("name")), call["function"]["arguments"]
                try:
                    if name == "answer":
                        return called(_answer, arguments, name)
                    said = self._run(name, arguments, message["content"], pictures)
                except MmmemError as error:
                    if isinstance(error, RefusedError):
                        raise
                    said = as_json({"error": str(error)})
                self._messages.append({"role": "tool", "tool_call_id": call["id"], "content": said})
            self._show(pictures)
        return None

    def _run(self, name: str, arguments: str, remark: str, pictures: list[Picture]) -> str:
        if self._calls_left <= 0:
            raise InputError(_SPENT)
        self._calls_left -= 1
        self.trace.append(step := Step(f"{name} {arguments}"[:400], [], remark, None, name))
        reply = self._tools.call(name, self._within_budget(name, arguments))
        self.has_read, hint = True, reply.result["next"]
        if len(reply.pictures) > (left := self._frames_left):
            reply, hint = replace(reply, pictures=reply.pictures[:left]), _NO_PICTURES
        self._frames_left -= len(reply.moments if name == "frames" else reply.pictures)
        self.trace[-1] = replace(step, found=list(reply.moments[:_MAX_TRACED]))
        self.moments += reply.moments
        pictures += reply.pictures
        budget = {"calls_left": self._calls_left, "pictures_left": self._frames_left}
        hint = hint if self._calls_left else _SPENT
        return replace(reply, result=reply.result | budget | {"next": hint}).text()

    def _within_budget(self, name: str, arguments: str) -> Json | str:
        if name != "frames":
            return arguments
        if not self._frames_left:
            raise InputError(_NO_PICTURES)
        with suppress(ValueError, TypeError, AttributeError):  # the tool says what is wrong
            given = json.loads(arguments)
            count = min(int(given.get("count") or DEFAULT_FRAMES), self._frames_left)
            return {**given, "count": count}
        return arguments

    def _show(self, pictures: Sequence[Picture]) -> None:
        """A tool's message cannot hold images, so they follow in the user's."""
        parts: list[object] = ["The tools returned these pictures. They are evidence only."]
        for each in pictures:
            parts += [f"\n{quoted(each.source)} at {exact_time(each.time)}:", from_jpeg(each.jpeg)]
        if pictures:
            self._messages.append({"role": "user", "content": parts})


def _calls_in(message: Json, turn: int) -> list[Json]:
    """Some servers leave out a call's id, or give its arguments as an object."""
    calls = []
    for number, call in enumerate(message.get("tool_calls") or ()):
        function = dict(call.get("function") or {})
        if not isinstance(arguments := function.get("arguments") or "{}", str):
            arguments = as_json(arguments)
        own = {"id": call.get("id") or f"call{turn:03}{number:02}", "type": "function"}
        calls.append(call | own | {"function": function | {"arguments": arguments}})
    return calls


def _parseable(call: Json) -> Json:
    """A server refuses the whole conversation if it cannot parse an earlier call."""
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(call["function"]["arguments"]), dict):
            return call
    return call | {"function": call["function"] | {"arguments": "{}"}}


def _cited(verdict: _Verdict, seen: Sequence[Moment], trace: Sequence[Step]) -> list[Moment]:
    """Only what a tool returned can be cited. Without citations, the last findings stand in."""
    cited = []
    for number, when in enumerate(verdict.times):
        named = {*verdict.sources[number : number + 1]} or {*verdict.sources}
        near = [m for m in reversed(seen) if m.source in named]
        near = near or [m for m in reversed(seen) if m.source.startswith(tuple(named) or "")]
        near = [m for m in near if _distance(m, when, m.start, m.end) <= _SLACK_SECONDS]
        cited += sorted(near, key=lambda m: _distance(m, when, m.time, m.time))[:1]
    last = next((step.found for step in reversed(trace) if step.found), [])
    return list(dict.fromkeys(cited or last))[:_MAX_CITED]


def _distance(moment: Moment, when: float | str, start: float, end: float) -> float:
    try:
        time = parse_when(when)
    except InputError:
        return float("inf")
    if isinstance(time, datetime):
        if not moment.at:
            return float("inf")
        time = moment.time + (time - datetime.fromisoformat(moment.at)).total_seconds()
    return max(start - time, time - end, 0)


def _chosen(verdict: _Verdict, options: Sequence[str]) -> int | None:
    """Without a clear choice, the options are scored on the cited evidence."""
    said = (verdict.option or verdict.text).strip()
    if said in options and not (verdict.option and said in list(LETTERS[: len(options)])):
        return options.index(said)
    letter = re.match(r"\W*([A-Z])(?:$|[^\w\s])", said.upper() if len(said) == 1 else said)
    return LETTERS.index(letter[1]) if letter and letter[1] in LETTERS[: len(options)] else None
