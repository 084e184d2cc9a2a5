from typing import Annotated

from typer import Argument


def presets(
    name: Annotated[
        str | None,
        Argument(metavar="NAME", help="Print its file. That of default has every setting."),
    ] = None,
) -> None:
    """List the presets, or show one."""
    from mmmem.config.presets import preset_file, preset_names

    print(preset_file(name).read_text("utf-8").rstrip() if name else "\n".join(preset_names()))
