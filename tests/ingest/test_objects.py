import numpy as np
import pytest
from PIL import ImageColor
from scipy import ndimage

from mmmem.backends.protocols import Detection
from mmmem.errors import InputError
from tests.support import flat

COATS = "red", "lime", "blue"


class Squares:
    """Every coloured square is a person."""

    name, calls = "squares", 0

    def detect(self, picture, least_score):
        self.calls += 1
        found = ndimage.find_objects(ndimage.label(picture.max(axis=2) > 200)[0])
        height, width, _ = picture.shape
        boxes = [
            (x.start / width, y.start / height, x.stop / width, y.stop / height) for y, x in found
        ]
        return [Detection("person", box, 0.99) for box in boxes]


def room(wall, *people):
    picture = flat(wall, 120, 320)
    for coat, left in people:
        picture[30:90, left : left + 40] = ImageColor.getrgb(coat)
    return picture


def walk(memory, times):
    """Red, then lime, then red again, and last two in blue who pass each other."""
    for time in times:
        step = 25 * (time % 10)
        people = {0: [("red", step)], 2: [("lime", step)], 4: [("red", 250 - step)]}
        people[6] = [("blue", step // 3), ("blue", 270 - step // 3)]
        wall = "#009600" if 15 <= time < 35 else "black"
        memory.observe(room(wall, *people.get(time // 10, [])), time)


@pytest.fixture
def hall(open_toy):
    memory = open_toy(overrides={"gate.frame_change": 0.01})
    memory.models.detector, memory.models.object_labels = Squares(), ["dog", "person"]
    walk(memory, range(45))
    memory.objects()  # as a camera's are, before it has ended
    walk(memory, range(45, 80))
    return memory


def spans(objects):
    return [[(one.start, one.end) for one in each.sightings] for each in objects]


def test_one_who_returns_is_known_and_twins_are_two(hall):
    assert spans(hall.objects("people")) == [
        [(0, 10), (40, 50)],
        [(20, 30)],
        [(60, 70)],
        [(60, 70)],
    ]
    assert hall.models.detector.calls == hall.info().keyframes
    assert (hall.info().objects, hall.objects("a dog")) == (4, [])
    assert spans(hall.objects(after=25, before=45)) == [[(25, 30)], [(40, 45)]]


def test_a_sighting_shows_its_box(hall):
    moment = hall.objects()[1].sightings[0]
    assert np.array(moment.box)[[1, 3]] == pytest.approx([0.25, 0.75], abs=0.03)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("How many people are there?", "4 people:\n1. 00:00 to 00:10, 00:40 to 00:50\n2. 00:20 to"),
        (
            "How many different visitors came in the last 25 seconds?",
            "visitors:\n1. 01:00 to 01:10\n2. 01:00",
        ),
        ("How many people walked by the lime wall?", "1 person:\n1. 00:20"),
        ("When was a person first seen?", "First seen at 00:00."),
        ("When did you last see anyone?", "Last seen at 01:10."),
        ("How many people lean on the black wall?", "Something"),
        ("How many people are there now?", "Something"),
    ],
)
def test_questions_that_the_table_answers(hall, question, answer):
    hall.settings = hall.settings.model_copy(
        update={"answer": hall.settings.answer.model_copy(update={"min_support": 0})}
    )
    assert answer in hall.ask(question).answer


def test_a_count_chooses_its_option(hall):
    assert hall.ask("How many people appear?", ["two", "14", "four people", "5"]).choice == 2


def test_forgetting_takes_the_sightings(hall):
    hall.objects()
    hall.forget(after=19.5, before=29.5)
    assert len(hall.objects()) == 3


def test_an_unknown_label_lists_the_known(hall):
    with pytest.raises(InputError, match="dog, person"):
        hall.objects("unicorn")
