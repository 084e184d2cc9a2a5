"""The job that a worker of the cluster runs. Only JSON and a database's bytes are exchanged."""

import json
import logging
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory

from mmmem.backends.models import Models
from mmmem.backends.protocols import EncoderIdentity
from mmmem.config.presets import load_settings
from mmmem.errors import MmmemError, SourceError
from mmmem.ingest.pipeline import written_shard
from mmmem.sources.media_file import AudioFile
from mmmem.sources.video_file import VideoPiece
from mmmem.store.cache import TokenCache
from mmmem.store.database import FILE_NAME


def write_piece(order: str) -> tuple[str, bytes]:
    """Returns a JSON report of warnings and any error, and the shard if there was no error."""
    given, log = json.loads(order), logging.getLogger("mmmem")
    log.addHandler(kept := BufferingHandler(1000))
    try:
        shard, error = _shard(**given), None
    except (MmmemError, OSError) as failure:
        shard, error = b"", {"cause": str(failure), "of_source": isinstance(failure, SourceError)}
    finally:
        log.removeHandler(kept)
    warnings = [each.getMessage() for each in kept.buffer if each.levelno >= logging.WARNING]
    return json.dumps({"warnings": warnings, "error": error}), shard


def _shard(
    path: str,
    fingerprint: str,
    span: tuple[float, float] | None,
    settings: dict[str, object],
    encoder: dict[str, str],
    captions: bool,
) -> bytes:
    """Returns the bytes of a database that holds the piece. An audio file has no `span`."""
    if not Path(path).is_file():
        raise SourceError(f"a worker cannot see {path}; mount it at that path on every node")
    chosen = load_settings(overrides=settings)
    models = Models(chosen, "auto", lambda: EncoderIdentity(**encoder), TokenCache(None, 0))
    source = VideoPiece(Path(path), fingerprint, *span) if span else AudioFile(Path(path))
    with TemporaryDirectory() as folder:
        with written_shard(Path(folder), source, models, chosen, captions):
            pass
        return Path(folder, FILE_NAME).read_bytes()
