"""What one served model takes and gives, as learned from its replies and its refusals."""

import re
from dataclasses import dataclass, field
from typing import Any

THINKING_TOKENS = 4096
_EFFORTS = "none", "minimal", "low", None
OPENINGS = "<think>", "<thinking>", "<thought>", "[THINK]", "\u25c1think\u25b7", "<|channel>"
_CLOSING = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]|\u25c1/think\u25b7|<channel\|>")
_TOO_LONG = re.compile(r"context (?:size|length|window)|too (?:long|large)|maximum model length")
_TOO_MANY_IMAGES = re.compile(r"(?:at most|up to|maximum of|too many|more than) (\d+)? ?image")
_NO_IMAGES = re.compile(
    r"not a multimodal|mmproj|missing data required for image|unknown variant .{0,3}image"
    r"|(?:not|n't|no endpoints found that|only) support.{0,30}(?:image|vision|multimodal)"
    r"|(?:image|vision|multimodal).{0,30}(?:not|only|un) ?supported"
)


@dataclass
class Dialect:
    max_images: int
    options: dict[str, Any] = field(default_factory=lambda: {"temperature": 0})
    limit_name: str = "max_tokens"
    top_logprobs: int = 20
    takes_images: bool = True
    takes_tools: bool = True
    has_taken_tools: bool = False
    context_tokens: int | None = None
    """Known only for a server that would cut a longer prompt without saying so."""
    was_told_not_to_think: bool = False
    thinking_tokens: int = 0
    """They are added to each limit, if the model cannot be kept from thinking."""
    begins_in_thought: bool = False
    """Whether its template opens the thinking, so that only the closing tag shows."""

    def request(self, model: str, max_tokens: int) -> dict[str, Any]:
        """A request without its messages."""
        return {"model": model, self.limit_name: max_tokens + self.thinking_tokens} | self.options

    def adapt(self, said: str, request: dict[str, Any], images: int) -> bool:
        """Gives up the part of a request that the server refused. Returns whether to retry."""
        refused = next((name for name in self.options if name in said), None)
        if "reasoning_effort" in self.options and not refused and re.search("think|reason", said):
            refused = "reasoning_effort"
        if self.limit_name == "max_tokens" and "max_completion_tokens" in said:
            self.limit_name = "max_completion_tokens"
        elif "output limit was reached" in said:
            return self.make_room_for_a_reply()
        elif "logprobs" in request and re.search("log.?prob", said):
            self.top_logprobs = 5 if self.top_logprobs > 5 else 0
        elif refused:
            tried = self.options.pop(refused)
            if refused == "reasoning_effort" and (effort := _EFFORTS[_EFFORTS.index(tried) + 1]):
                self.options[refused] = effort
        elif images > 1 and (found := _TOO_MANY_IMAGES.search(said) or _TOO_LONG.search(said)):
            stated = int(found[1]) if found.lastindex else images // 2
            self.max_images = max(1, min(stated, images - 1))
        elif images and _NO_IMAGES.search(said):
            self.takes_images = False
        else:
            is_about_tools = "tools" in request and re.search("tool|function", said)
            self.takes_tools &= self.has_taken_tools or not is_about_tools
            return False
        return True

    def make_room_for_a_reply(self) -> bool:
        """First turns thinking off, and then allows for it. Returns false if both were tried."""
        if not self.was_told_not_to_think:
            self.was_told_not_to_think = True
            switch = {"chat_template_kwargs": {"enable_thinking": False}}
            self.options |= switch | {"reasoning_effort": _EFFORTS[0]}
        elif not self.thinking_tokens:
            self.thinking_tokens = THINKING_TOKENS
        else:
            return False
        return True

    def without_thinking(self, content: str, is_whole: bool) -> str:
        """The reply so far. It is empty while the model thinks, or may be about to."""
        if closing := _CLOSING.search(content):
            return content[closing.end() :].lstrip()
        start = content.lstrip()
        may_open = not is_whole and any(each.startswith(start) for each in OPENINGS)
        is_thinking = start.startswith(OPENINGS) or (self.begins_in_thought and not is_whole)
        return "" if is_thinking or may_open else content

    def note_thinking(self, result: dict[str, Any]) -> bool:
        """Returns whether a whole reply shows that the model thought before it."""
        message = result["choices"][0].get("message") or {}
        start = content_of(message).lstrip()
        closing, is_opened = _CLOSING.search(start), start.startswith(OPENINGS)
        self.begins_in_thought = bool(closing and not is_opened)
        thought = start[: closing.start()] if closing else start * is_opened
        details = (result.get("usage") or {}).get("completion_tokens_details") or {}
        return bool(
            thought.strip() not in ("", *OPENINGS)
            or message.get("reasoning")
            or message.get("reasoning_content")
            or details.get("reasoning_tokens")
        )


def content_of(message: dict[str, Any]) -> str:
    """Some servers give a list of parts, with the thinking as a part of its own."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content)
