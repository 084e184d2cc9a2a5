"""The ways in which benchmarks write options, and find a letter in a model's reply."""

import random
import re

from mmmem.evaluation.items import Item
from mmmem.io.tables import Row
from mmmem.qa.choice import LETTERS
from mmmem.qa.time_phrases import NUMBERS

LETTER_ONLY = "Answer with the option's letter from the given choices directly."
# Ways to write one word, each with the form in which they are compared.
_SPELLINGS = {
    "gray": "grey", "color": "colour", "ounce": "oz", "pound": "lb", "gram": "g", "gramme": "g",
    "kilogram": "kg", "kilo": "kg", "liter": "l", "litre": "l", "milliliter": "ml",
    "millilitre": "ml", "meter": "m", "metre": "m", "centimeter": "cm", "centimetre": "cm",
    "kilometer": "km", "kilometre": "km", "second": "sec", "minute": "min", "hour": "hr",
    "teaspoon": "tsp", "tablespoon": "tbsp", "percent": "%", "degree": "\u00b0", "center": "centre",
    "airplane": "aeroplane", "tire": "tyre", "aluminum": "aluminium", "omelet": "omelette",
} | {word: str(number) for number, word in enumerate(NUMBERS)}  # fmt: skip


def contains(reply: str, expected: str) -> bool:
    """Whether an open reply has the expected words, in any spelling, number or form of a unit."""

    def normalised(text: str) -> str:
        words = re.findall(r"\d+(?:[.:/]\d+)*|[^\W\d_]+|[%\u00b0]", text.casefold())
        singular = (word.removesuffix("s") if len(word) > 2 else word for word in words)
        return "".join(f" {_SPELLINGS.get(word, word)} " for word in singular)

    return (normalised(expected) or expected) in (
        normalised(reply) if normalised(expected) else reply
    )


def bare_options(row: Row) -> tuple[str, ...]:
    """The row's options, without the letters that some files put before them."""
    options = row.options()
    if not 1 < len(options) <= len(LETTERS):
        raise row.error(f"there are {len(options)} options; give 2 to {len(LETTERS)}")
    if not all(options):
        raise row.error("an option is empty")
    if all(map(str.startswith, options, (f"{letter}." for letter in LETTERS))):
        return tuple(option[2:].strip() for option in options)
    return tuple(options)


def letter_at(row: Row, index: object) -> str | None:
    """The letter of the option at `index`, counted from 0."""
    if index is None:
        return None
    if str(index) not in map(str, range(len(row.options()))):
        raise row.error(f"the answer {index!r} is no option; count them from 0")
    return LETTERS[int(str(index))]


def checked_letter(row: Row) -> str:
    if (answer := str(row["answer"])) not in list(LETTERS[: len(row.options())]):
        raise row.error(f"the answer {answer!r} is no option's letter")
    return answer


def guess(item: Item) -> str:
    """Some benchmarks score an unreadable reply as a random choice. The item's id seeds ours."""
    return random.Random(item.id).choice(LETTERS[: len(item.options)])


def trimmed(reply: str) -> str:
    for mark in ",.!?;:'":
        reply = reply.strip(mark)
    return reply


def is_explicitly_right(reply: str, item: Item) -> bool:
    return most_explicit_letter(reply, LETTERS[max(4, len(item.options)) - 1]) == item.answer


def most_explicit_letter(reply: str, last: str) -> str | None:
    """The last letter from A to `last`, in the most explicit form in which the reply has one."""
    text, letter = trimmed(reply.strip()).strip('"').strip(), f"([A-{last}])"
    for standalone in rf"^{letter}(?![^\W\d_])", rf"(?<![^\W\d_]){letter}$":
        if match := re.search(standalone, text):
            return match[1]
    announced = re.search(
        r"(?:answer|(?:best|correct) option|choice) is|i (?:choose|select|pick)", text, re.I
    )
    if announced and (letters := dict.fromkeys(re.findall(letter, text[announced.end() :]))):
        return str(list(letters)[-1])
    for form in r"\({}\)", r"{}\.", "{}:", r"{}\)", "{} ", "{}":
        if found := re.findall(form.format(letter), f"{text} "):
            return str(found[-1])
    return None
