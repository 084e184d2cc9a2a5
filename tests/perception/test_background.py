import numpy as np

from mmmem.perception.background import Background


def scene(thing_at=None, light=0):
    noise = np.random.default_rng(thing_at).integers(-4, 5, (180, 320, 3))
    picture = np.linspace(60, 160, 320)[None, :, None] + noise + light
    if thing_at is not None:
        picture[80:104, thing_at : thing_at + 10] = 240
    return picture.astype(np.uint8)


def follow(background, pictures, start=0):
    news = []
    for time, picture in enumerate(pictures, start):
        news.append(background.has_news(picture, time))
        if news[-1]:
            background.note_encoded()
    return news


def test_a_small_thing_is_news_when_it_comes_moves_and_goes():
    pictures = [scene(), scene(), scene(40), scene(40), scene(70), scene(), scene()]
    assert follow(Background(3), pictures) == [False, False, True, False, True, True, False]


def test_a_change_of_exposure_is_no_thing():
    assert not any(follow(Background(3), [scene(), scene(light=50), scene(light=-40)]))


def test_a_parked_thing_keeps_its_box_also_after_a_restart():
    follow(before := Background(3), [scene(), *[scene(40)] * 300])
    (after := Background(3)).load_state_dict(before.state_dict())
    assert follow(after, [scene(40)], 301) == [False]
    assert len(after.boxes) == 1


def test_what_was_there_from_the_start_leaves_no_box_behind():
    follow(background := Background(3), [scene(40), scene(40), scene(), scene()])
    assert background.boxes == []
