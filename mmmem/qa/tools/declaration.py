"""Turns a typed method into a tool: its JSON schema, its checked call, and its reply."""

import inspect
import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError, validate_call
from pydantic.json_schema import GenerateJsonSchema
from pydantic.type_adapter import TypeAdapter

from mmmem.errors import InputError
from mmmem.io.images import from_jpeg, shrink, to_jpeg, with_label
from mmmem.io.times import format_seconds
from mmmem.types import Moment

Json = dict[str, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

PICTURE_SIDE = 512


@dataclass(frozen=True)
class Picture:
    """A frame for a model to look at, with its time written in a corner."""

    source: str
    time: float
    jpeg: bytes = field(repr=False)

    @classmethod
    def of(cls, moment: Moment, side: int = PICTURE_SIDE) -> "Picture":
        image = with_label(shrink(from_jpeg(moment.jpeg), side), exact_time(moment.time))
        return cls(moment.source, moment.time, to_jpeg(image, 80))


@dataclass(frozen=True)
class ToolReply:
    """What a tool gives."""

    result: Json
    """Ready for JSON. Its `next` says what to ask next."""
    pictures: Sequence[Picture] = ()
    moments: Sequence[Moment] = ()
    """All that an answer could cite of it."""

    def text(self) -> str:
        """Returns the result as JSON for a model, with the source and time of each picture."""
        listed = [{"source": each.source, "time": each.time} for each in self.pictures]
        return as_json(self.result | ({"pictures": listed} if listed else {}))

    def to_json(self) -> Json:
        """Returns the result and the pictures, each with its `jpeg` as base64."""
        pictures = [vars(each) | {"jpeg": b64encode(each.jpeg).decode()} for each in self.pictures]
        return {"result": self.result, "pictures": pictures}


def as_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()


def exact_time(seconds: float) -> str:
    whole, tenths = divmod(round(seconds * 10), 10)
    return f"{format_seconds(whole)}.{tenths}"


def paged(items: Sequence[Item], page: int, size: int) -> tuple[Sequence[Item], str]:
    """Returns the page, and a sentence on how to get the next one if there is any."""
    rest = len(items) - page * size
    return items[(page - 1) * size : page * size], more(rest, page)


def more(rest: int, page: int) -> str:
    return f"There are {rest} more; call again with page={page + 1}. " if rest > 0 else ""


class _Compact(GenerateJsonSchema):
    """Leaves out titles and nulls, which cost tokens and which some servers refuse."""

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        return {n: v for n, v in super().default_schema(schema).items() if v is not None}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(tool: Any, name: str) -> Json:
    """The tool as the Chat Completions API takes it. Its description is its docstring."""
    parameters = TypeAdapter(tool).json_schema(schema_generator=_Compact)
    for each in parameters["properties"].values():
        each.pop("title", None)
    about = " ".join((inspect.getdoc(tool) or "").split())
    function = {"name": name, "description": about, "parameters": parameters}
    return {"type": "function", "function": function}


def called(
    tool: Callable[..., Result], arguments: Mapping[str, Any] | str | None, name: str
) -> Result:
    """Models write null or an empty text for what they leave out, and both count as absent."""
    try:
        given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {}
        given = {key: value for key, value in given.items() if value not in (None, "")}
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"the arguments of {name} are no JSON object; mend them") from None
    try:
        return validate_call(config={"coerce_numbers_to_str": True})(tool)(**given)
    except ValidationError as error:
        problem, names = error.errors()[0], ", ".join(inspect.signature(tool).parameters)
        cause = f"{str(problem['loc'][0])[:40]}: {problem['msg'].lower()}"
        raise InputError(f"{cause}; {name} takes {names or 'nothing'}") from None
    except InputError as error:  # its advice names the flags of a command
        raise InputError(re.sub(r"--(?=source|after|before)", "", str(error))) from None
