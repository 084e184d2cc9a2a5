"""The commands that maintain a whole memory, or the cache."""

import logging
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError, StoreError, name_some
from mmmem.io.paths import cache_folder
from mmmem.io.terminal import busy, one_line

log = logging.getLogger(__name__)


def backup(
    opening: options.Opening, folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")]
) -> None:
    """Copy a memory, also while it is being written."""
    with opening.memory() as memory, busy("Copying"):
        memory.backup(folder)
    log.info("Saved %s", folder)


def check(
    opening: options.Opening,
    dry_run: Annotated[bool, Option("--dry-run", help="Repair nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Verify a memory, and repair what can be rebuilt."""
    with opening.memory() as memory, busy("Checking"):
        faults = memory.check(dry_run)
    if as_json:
        output.print_json({"faults": list(map(asdict, faults))})
    else:
        lines = [f"{'Repaired' if each.repaired else 'Found'}: {each.problem}" for each in faults]
        print("\n".join(map(one_line, lines)) or "The memory is sound.")
    if left := [each for each in faults if not each.repaired]:
        remedy = "restore a backup, or `forget` those time ranges"
        if all(each.repairable for each in left):
            remedy = "run it without --dry-run"
        raise StoreError(f"faults are left in {opening.target}; {remedy}")


def merge(
    others: Annotated[
        list[Path], Argument(metavar="MEMORY", help="They are only read.", readable=False)
    ],
    memory: Annotated[Path, Option(metavar="DIR", help="The memory to add to, or a new one.")],
    budget: options.Budget = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Join memories. Run it again to resume."""
    from mmmem.api import Memory
    from mmmem.store.merging import opened_together

    # What cannot be merged must not leave an empty memory behind.
    with (
        opened_together(others),
        Memory(memory, budget=budget, shrink=output.asking(yes)) as opened,
        busy("Merging"),
    ):
        held = opened.merge(*others)
    output.print_info(held, as_json)


def reindex(
    opening: options.Opening,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face name or a folder.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Move a memory to another encoder. It can be searched meanwhile; run it again to resume."""
    if opening.path.is_file():
        raise InputError(f"{opening.target} is no memory's folder; search it with --set instead")
    if not (encoder or opening.assignments or opening.config or opening.preset):
        raise InputError("name the new encoder with --encoder, --set or --config")
    if encoder:
        opening.assignments = ["encoder.revision=null", *(opening.assignments or ())]
        opening.set("encoder.model", encoder)
    with opening.memory() as memory, busy("Reindexing"):
        held = memory.reindex()
    output.print_info(held, as_json)


def calibrate(
    preset: options.Preset = None,
    config: options.Config = None,
    assignments: options.Set = None,
    device: options.Device = "auto",
) -> None:
    """Calibrate an encoder now, and not at its first search. It needs no labels or footage."""
    from mmmem.backends.calibration import calibration_of, calibration_path
    from mmmem.backends.models import shared_encoder
    from mmmem.config.presets import load_settings, parse_assignments

    settings = load_settings(preset, config, parse_assignments(assignments or ()))
    calibration_of(encoder := shared_encoder(settings.encoder, device), keep=True)
    print(one_line(f"{encoder.identity} is calibrated in {calibration_path(encoder.identity)}"))


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all that it holds.")] = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """List or clear the cache, which holds the memories of videos that were named directly."""
    from mmmem.sources.addresses import DOWNLOADS
    from mmmem.store.cache import PARTS, bound, entries

    limit = bound()
    if clear:
        _clear_cache(yes)
    rows: list[dict[str, Any]] = [
        {
            "kind": "download" if entry.kind == DOWNLOADS else PARTS.get(entry.kind, "memory"),
            "path": str(entry.path),
            "sources": entry.sources(),
            "bytes": entry.bytes,
            "used": datetime.fromtimestamp(entry.used).astimezone().isoformat("T", "seconds"),
            "edited": entry.has_edits(),
        }
        for entry in reversed(entries())
    ]
    size = sum(row["bytes"] for row in rows)
    if as_json:
        output.print_json(
            {"path": str(cache_folder()), "bytes": size, "bound": limit, "entries": rows}
        )
        return
    print(one_line(f"{cache_folder()} holds {size / 1e6:,.1f} of {limit / 1e6:,.0f} MB"))
    for row in rows:
        what = ", ".join(row["sources"]) or row["kind"]
        edits = " (edited, so it is kept)" * row["edited"]
        print(one_line(f"{row['bytes'] / 1e6:9,.1f} MB  {row['used'][:10]}  {what}{edits}"))


def _clear_cache(yes: bool) -> None:
    from mmmem.store.cache import entries, remove_stale_links

    held = entries()
    if edited := [name for entry in held if entry.has_edits() for name in entry.sources()]:
        edits = f"the notes, taught names, pins or forgotten time ranges of {name_some(edited)}"
        output.asking(yes)(f"clearing the cache would remove {edits}")
    in_use = [entry for entry in held if not entry.remove()]
    remove_stale_links()
    if in_use:
        names = [name for entry in in_use for name in entry.sources() or [entry.path.name]]
        raise StoreError(f"{name_some(names)} is in use, and stays; run it again afterwards")
    log.info("Cleared %.1f MB", sum(entry.bytes for entry in held) / 1e6)
