"""Names and words come from outside, and must not steer a terminal, wherever they are printed."""

import re

# With the marks that reverse the text after them, by which a name can pass for another.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202d\u202e\ud800-\udfff]")


def plain(text: str) -> str:
    """Without the characters that a terminal would obey, but for line breaks and tabs."""
    return _CONTROLS.sub("?", text)


def one_line(text: str) -> str:
    """As `plain`, and a line break cannot forge another line of output."""
    return plain(text).replace("\n", "?")


def escaped_for_json(text: str) -> str:
    """JSON with the same meaning, in which no such character stands bare."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)
