"""Saves evidence as files: one image for each moment, and a contact sheet of them all."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from textwrap import wrap

from PIL import Image, ImageDraw, ImageFont, ImageOps

from mmmem.io.outputs import write_files
from mmmem.io.paths import prepare_folder
from mmmem.io.times import format_seconds
from mmmem.types import Moment

SHEET_NAME = "sheet.jpg"
MAX_TILES = 60
_TILE, _MARGIN, _LINE, _NOTE_LINES, _COLUMNS = (480, 270), 16, 22, 4, 3
_PIXELS_PER_CHARACTER = 8.4
_PAPER, _INK, _FAINT_INK, _BOX_COLOUR = "#16181d", "#f4f4f5", "#b4b9c4", "#22c55e"


def save_evidence(moments: Sequence[Moment], folder: str | Path, title: str = "") -> Path:
    """Saves each moment's image, as `01_00-12.jpg` and so on, and returns a contact sheet's path.

    Args:
        moments: Results of a search, or an answer's evidence. The sheet shows the first 60.
        folder: Where the files go. It is created if it is missing.
        title: The sheet's heading; none by default.
    """
    folder, sheet = prepare_folder(folder), io.BytesIO()
    contact_sheet(moments[:MAX_TILES], title).save(sheet, "JPEG", quality=90)
    images = {
        folder / f"{number:02}_{format_seconds(moment.time).replace(':', '-')}.jpg": moment.jpeg
        for number, moment in enumerate(moments, 1)
        if moment.jpeg
    }
    write_files(images | {folder / SHEET_NAME: sheet.getvalue()})
    return folder / SHEET_NAME


def contact_sheet(moments: Sequence[Moment], title: str) -> Image.Image:
    columns = 2 if len(moments) == 4 else max(1, min(_COLUMNS, len(moments)))
    rows = -(-len(moments) // columns)
    cell = _TILE[0] + _MARGIN, _TILE[1] + _NOTE_LINES * _LINE + _MARGIN
    width = columns * cell[0] + _MARGIN
    heading = [line for part in title.splitlines() for line in _wrapped(part, width, 12)]
    top = len(heading) * _LINE + 2 * _MARGIN
    sheet = Image.new("RGB", (width, top + rows * cell[1]), _PAPER)
    _write(sheet, _MARGIN, _MARGIN, heading, _INK)
    for number, moment in enumerate(moments):
        x, y = _MARGIN + number % columns * cell[0], top + number // columns * cell[1]
        if moment.jpeg:
            sheet.paste(ImageOps.pad(_image(moment), _TILE), (x, y))
        label = f"[{number + 1}] {format_seconds(moment.time)}  {moment.source}"
        y += _TILE[1] + _LINE // 4
        _write(sheet, x, y, _wrapped(label, cell[0], 1), _INK)
        _write(sheet, x, y + _LINE, _wrapped(moment.text, cell[0], _NOTE_LINES - 1), _FAINT_INK)
    return sheet


def _image(moment: Moment) -> Image.Image:
    image = Image.open(io.BytesIO(moment.jpeg))
    if moment.tier == "objects" and moment.box:
        corners = [share * side for share, side in zip(moment.box, 2 * image.size, strict=True)]
        ImageDraw.Draw(image).rectangle(corners, outline=_BOX_COLOUR, width=3)
    return image


def _wrapped(text: str, width: int, lines: int) -> list[str]:
    characters = int((width - 2 * _MARGIN) / _PIXELS_PER_CHARACTER)
    return wrap(text, characters, max_lines=lines, placeholder="...")


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's font, since Pillow's own has no accented letters."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 15)


def _write(sheet: Image.Image, x: int, y: int, lines: Sequence[str], colour: str) -> None:
    draw, font = ImageDraw.Draw(sheet), _font()
    for number, line in enumerate(lines):
        draw.text((x, y + number * _LINE), line, fill=colour, font=font)
