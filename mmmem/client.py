"""A client of `mmmem watch` and `mmmem serve`. Copy this file: it needs only Python 3.8 or later.

client = Client("http://127.0.0.1:8470")
client.push(rgb, source="head")
print(client.search("a red mug"))
"""

import json
import sys
from array import array
from base64 import b64encode
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener

Json = Dict[str, Any]
MAX_FRAME_BYTES = 40_000_000


class ServerError(Exception):
    """A failed request. `status` is the HTTP status, or None if no complete reply came.

    After status 429 the server is busy, and the request can be tried again.
    """

    def __init__(self, message: str, status: Optional[int] = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Calls a server's HTTP API. Results are its JSON, and failures raise `ServerError`.

    Args:
        url: The server's address.
        token: The bearer token, if the server asks for one.
        timeout: How long to wait for the server, in seconds.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8470", token: Optional[str] = None, timeout: float = 300
    ) -> None:
        self._url, self._token, self._timeout = url.rstrip("/"), token, timeout
        self._opener = build_opener(ProxyHandler({}))  # a camera's frames are not for a web proxy

    def push(
        self,
        image: Any,
        time: Optional[float] = None,
        source: str = "camera",
        position: Optional[Sequence[float]] = None,
        quaternion: Sequence[float] = (0, 0, 0, 1),
        world: str = "world",
        depth: Any = None,
        intrinsics: Any = None,
    ) -> float:
        """Sends one frame, and returns its time in the stream once it can be searched.

        Args:
            image: The bytes of a JPEG or PNG, or a uint8 NumPy array [height, width, 3] in RGB.
            time: Rising seconds from the stream's start. By default the server's clock gives it.
            source: The name of the stream.
            position: The camera's x, y and z in metres, with z up. Without it there is no pose.
            quaternion: The rotation from the optical camera frame to the world: x, y, z, w.
            world: The name of the world frame. Streams in one world share a map.
            depth: [height, width], floats in metres. It needs `position` and `intrinsics`.
            intrinsics: Of the image, in pixels: (fx, fy, cx, cy), or the 3 x 3 camera matrix.
        """
        frame: Json = {"image": _base64(_image_file(image)), "source": source, "time": time}
        if position is not None:
            frame["pose"] = {"position": position, "quaternion": quaternion, "world": world}
        if depth is not None:
            frame["depth"] = {
                "width": len(depth[0]),
                "height": len(depth),
                "data": _depth_as_base64(depth),
            }
            frame["intrinsics"] = intrinsics
        return float(self._json("frames", frame)["time"])

    def search(self, text: str, k: int = 5, **filters: Any) -> List[Json]:
        """Returns the moments that match, best first.

        Args:
            text: What was seen, said or written.
            k: The largest number of moments.
            filters: `after`, `before`, `source`, `always`, `near` and `radius`, as in
                `Memory.search`. `pictures=True` adds each moment's `jpeg` as base64.
        """
        if not isinstance(filters.get("near", ""), (str, type(None))):
            filters["near"] = ",".join(str(float(number)) for number in filters["near"])
        return list(self._json("search", q=text, k=k, **filters)["moments"])

    def locate(self, text: str, **filters: Any) -> Optional[Json]:
        """Returns where the thing that `text` names is now, or None.

        The `filters` are `source`, `always` and `pictures`, as in `search`.
        """
        location: Optional[Json] = self._json("locate", q=text, **filters)["location"]
        return location

    def things(self, text: Optional[str] = None, source: Optional[str] = None) -> List[Json]:
        """Lists every instance of `text`, or every named thing, in the world of `source`."""
        return list(self._json("things", q=text, source=source)["things"])

    def rooms(self, source: Optional[str] = None) -> List[Json]:
        """Lists the rooms on the map of `source`."""
        return list(self._json("rooms", source=source)["rooms"])

    def route(self, goal: str, **options: Any) -> Optional[Json]:
        """Returns the way to `goal`, which is a thing, a room or "X,Y", or None.

        The `options` are `start`, in the same forms, and `source`.
        """
        route: Optional[Json] = self._json("route", goal=goal, **options)["route"]
        return route

    def visits(self, text: str, **filters: Any) -> List[Json]:
        """Lists each time that what `text` names came into view and left, oldest first.

        The `filters` are `after`, `before`, `source` and `pictures`, as in `search`.
        """
        return list(self._json("visits", q=text, **filters)["visits"])

    def ask(
        self,
        question: str,
        options: Sequence[str] = (),
        on_text: Optional[Callable[[str], None]] = None,
        **filters: Any,
    ) -> Json:
        """Returns the answer to a question, with its evidence.

        Args:
            question: The question.
            options: Answers to choose from. Without them the answer is free text.
            on_text: Is called with each piece of the answer as it is generated.
            filters: `after`, `before`, `source` and `pictures`, as in `search`.
        """
        body = dict(filters, question=question, options=options, stream=True)
        line: Json = {}
        with self._open("ask", body) as reply:
            for line in map(json.loads, reply):
                if on_text and "text" in line:
                    on_text(line["text"])
        if "answer" not in line:
            raise ServerError(line.get("error", "the answer was broken off"))
        return line

    def alert(self, question: str, source: Optional[str] = None, confirm: bool = False) -> Json:
        """Adds a standing question, and returns it with its `id`. Its alerts come as `events`.

        Args:
            question: The thing or scene to watch for, such as "a red mug".
            source: The stream to watch. By default all are watched.
            confirm: Whether the video-LLM must agree with a match before the alert is sent.
        """
        return self._json("questions", {"question": question, "source": source, "confirm": confirm})

    def events(self, *kinds: str) -> Iterator[Tuple[str, Json]]:
        """Yields the kind and content of each event from this call on, until the server stops.

        `kinds`, such as "alert" or "caption", selects among them. By default all are sent.
        """
        return _events(self._open("events", kind=kinds))

    def picture(self, moment: Json) -> bytes:
        """Returns the keyframe of a `moment` as JPEG."""
        with self._open(f"pictures/{moment['keyframe']}") as reply:
            return bytes(reply.read())

    def tools(self) -> List[Json]:
        """Returns the memory's tools as the Chat Completions API takes them."""
        return list(self._json("tools")["tools"])

    def call(self, name: str, arguments: Optional[Json] = None) -> Json:
        """Runs the tool `name` with its `arguments`, and returns its `result` and `pictures`."""
        return self._json(f"tools/{quote(name, safe='')}", arguments or {})

    def health(self) -> Json:
        """Returns the server's status and load, and the state of each source."""
        return self._json("health")

    def info(self) -> Json:
        """Returns what the memory holds, as `mmmem info --json` does."""
        return self._json("info")

    def _json(self, route: str, body: Optional[Json] = None, **query: Any) -> Json:
        with self._open(route, body, **query) as reply:
            return dict(json.load(reply))

    def _open(self, route: str, body: Optional[Json] = None, **query: Any) -> Any:
        given = urlencode({name: each for name, each in query.items() if each is not None}, True)
        data = None if body is None else json.dumps(body, default=lambda x: x.tolist()).encode()
        if data and len(data) > MAX_FRAME_BYTES:  # the server would hang up before it is all sent
            raise ServerError(f"the request is over {MAX_FRAME_BYTES:,} bytes; send a JPEG", 413)
        request = Request(f"{self._url}/api/{route}?{given}", data)
        request.add_header("Content-Type", "application/json")
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            return self._opener.open(request, timeout=self._timeout)
        except HTTPError as error:
            with error:
                is_ours = error.headers.get_content_type() == "application/json"
                message = json.load(error).get("error") if is_ours else None
            raise ServerError(message or str(error), error.code) from None
        except OSError as error:
            cause = getattr(error, "reason", error)
            raise ServerError(f"no reply from {self._url} ({cause})") from None


def _events(reply: Any) -> Iterator[Tuple[str, Json]]:
    with reply:
        for line in reply:
            field, _, value = line.decode().rstrip("\n").partition(": ")
            if field == "event":
                kind = value
            elif field == "data":
                yield kind, json.loads(value)


def _image_file(image: Any) -> bytes:
    if isinstance(image, (bytes, bytearray)):
        return bytes(image)
    if str(getattr(image, "dtype", "")) != "uint8" or image.shape[2:] != (3,):
        raise ValueError("give the bytes of a JPEG or PNG, or a uint8 array [height, width, 3]")
    return f"P6 {image.shape[1]} {image.shape[0]} 255\n".encode() + bytes(image.tobytes())


def _depth_as_base64(rows: Any) -> str:
    if hasattr(rows, "dtype"):
        if rows.dtype.kind != "f":
            raise ValueError(f"depth of {rows.dtype} has no unit; divide it into metres as floats")
        return _base64(rows.astype("<f4").tobytes())
    numbers = array("f", (metres for row in rows for metres in row))
    if sys.byteorder == "big":
        numbers.byteswap()
    return _base64(numbers.tobytes())


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
