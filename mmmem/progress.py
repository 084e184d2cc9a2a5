"""Progress bars on standard error, drawn only on a terminal."""

from typing import NoReturn

from tqdm import tqdm

_WITH_TOTAL = "{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} {unit}, {remaining} left"
_WITHOUT_TOTAL = "{desc} {n:.0f} {unit} in {elapsed}"


def progress_bar(label: str, total: float | None, unit: str, done: float = 0) -> "tqdm[NoReturn]":
    return tqdm(
        desc=label,
        total=max(total, done) if total else None,
        initial=done,
        unit=unit,
        bar_format=_WITH_TOTAL if total else _WITHOUT_TOTAL,
        disable=None,
        leave=False,
        smoothing=0.05,
        dynamic_ncols=True,
    )


def advance_to(bar: "tqdm[NoReturn]", done: float) -> None:
    """Files may be longer than they declare, so the total gives way."""
    if bar.total:
        bar.total = max(bar.total, done)
    bar.update(done - bar.n)
