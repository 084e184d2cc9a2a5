import pytest

from mmmem.evaluation.generate import Scene, generate

SCENES = [Scene(n * (n + 9), (n + 1) * (n + 10), f"{n:02}") for n in range(16)]


@pytest.mark.parametrize("seed", range(5))
def test_each_question_has_one_right_option(seed):
    for row in generate(SCENES, 6, seed):
        text, options = row["question"], row["options"]
        right = options[row["answer"]]
        assert len(set(options)) == 4
        if "asked_at" in row:
            now = next(scene.description for scene in SCENES if row["asked_at"] < scene.end)
            expected = [
                option for option in options if (option == now if "now" in text else option <= now)
            ]
        elif "this scene" in text:
            expected = [f"{int(text[-2:]) + (1 if 'after' in text else -1):02}"]
        else:  # later scenes are longer
            expected = [min(options) if "first" in text or "order" in text else max(options)]
        assert expected == [right], text
