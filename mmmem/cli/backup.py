import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from mmmem.cli.groups import Opening
from mmmem.progress import busy

log = logging.getLogger(__name__)


def backup(
    opening: Opening, folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")]
) -> None:
    """Copy a memory, also while it is being written."""
    with opening.memory() as memory, busy("Copying"):
        memory.backup(folder)
    log.info("Saved %s", folder)
