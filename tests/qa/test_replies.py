import re

import pytest

from mmmem.qa.replies import is_grounded, reply_of


class Reciter:
    def __init__(self, text, streams=True):
        self.pieces, self.streams, self.given = re.findall(r"\s*\S+", text), streams, 0

    def count_tokens(self, prompt):
        return len(prompt[0].split())

    def generate(self, prompt, max_tokens, on_text):
        for piece in self.pieces[:max_tokens] if self.streams else ():
            self.given += 1
            on_text(piece)
        return "".join(self.pieces[:max_tokens])


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("Red", "Red"),
        ("It is red. It floats", "It is red. It floats"),
        ("1. Eggs\n2. Milk", "1. Eggs\n2. Milk"),
        ("Van: red\nBus: blue\nVan: red", "Van: red\nBus: blue\nVan: red"),
        (
            "It weighs 2.5 kg. " + "Then come many more words than fit in here today",
            "It weighs 2.5 kg.",
        ),
        ("one two three four five six seven eight nine ten eleven twelve more", "twelve..."),
        ("Was ist das? Was ist das? Was ist das?", "Was ist das?"),
        ("1. Stir it.\n2. Stir it.\n3. Stir it.", "1. Stir it."),
    ],
)
def test_a_reply_ends_at_a_sentence_and_says_nothing_twice(written, kept, streams):
    pieces = []
    reply = reply_of(Reciter(written, streams), [], 12, pieces.append)
    assert reply.endswith(kept) and written.startswith(reply.removesuffix("..."))
    assert "".join(pieces).strip() == reply


def test_a_loop_stops_the_model():
    model = Reciter("It is a" + " very big and" * 30)
    assert reply_of(model, [], 128).endswith("...")
    assert model.given < 15


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("He applies forty pounds.", True),
        ("He applies 30 pounds.", False),
        ("He uses a wooden hammer.", False),
        ("He applies pressure.", False),
    ],
)
def test_a_reply_is_held_against_its_quotations(reply, expected):
    quotation = "Apply 40 pounds of pressure evenly."
    assert is_grounded(reply, "How much pressure does he apply?", [quotation]) == expected
