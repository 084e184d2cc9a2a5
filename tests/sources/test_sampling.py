from hypothesis import given, strategies as st

from mmmem.sources.decoding import sample


@given(st.sets(st.integers(1, 400)), st.sampled_from([0.25, 1, 2, 8]))
def test_it_takes_what_is_on_screen_at_each_tick_and_the_last(steps, fps):
    times = [0, *(step / 16 for step in sorted(steps))]
    ticks = [number / fps for number in range(int(times[-1] * fps) + 1)]
    on_screen = {max(time for time in times if time <= tick) for tick in ticks}
    taken = [time for time, _ in sample(((time, None) for time in times), fps)]
    assert taken == sorted(on_screen | {times[-1]})


def test_a_frame_out_of_order_is_dropped():
    assert list(sample([(0, "a"), (2, "b"), (1, "late"), (3, "c")], 1)) == [
        (0, "a"),
        (2, "b"),
        (3, "c"),
    ]
