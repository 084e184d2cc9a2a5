"""Statistics of what a memory holds."""

from collections.abc import Collection

from mmmem.config.settings import Settings
from mmmem.store.database import FORMAT_VERSION
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import Info, StreamInfo

_EVENTS = "SELECT count(*) FROM (SELECT DISTINCT stream, event FROM keyframes)"


def summarise(store: Store, settings: Settings) -> Info:
    with store.snapshot():
        streams = [
            StreamInfo(
                name=stream.name,
                path=stream.path,
                started_at=stream.date_of(0),
                seconds=round(stream.end_time - stream.first_time, 3),
                frames_seen=stream.frames_seen,
                frames_encoded=stream.frames_encoded,
                complete=stream.complete,
                world=stream.world,
                gaps=store.keyframes.gaps(stream.id),
                pinned=store.marks.of(stream.id, "pinned"),
                forgotten=[(a, round(b, 3)) for a, b in store.marks.of(stream.id, "forgotten")],
                camera=stream.camera,
                thinned=store.budget.is_thinned(stream),
            )
            for stream in store.streams.all()
        ]
        return Info(
            path=str(store.folder) if store.folder else None,
            preset=(store.meta.settings() or {}).get("name", settings.name),
            encoder=str(store.meta.encoder() or settings.encoder.model),
            format_version=FORMAT_VERSION,
            seconds=round(sum(stream.seconds for stream in streams), 3),
            frames_seen=sum(stream.frames_seen for stream in streams),
            frames_encoded=sum(stream.frames_encoded for stream in streams),
            keyframes=store.database.value("SELECT count(*) FROM keyframes"),
            events=store.database.value(_EVENTS),
            captions=store.database.value("SELECT count(*) FROM texts WHERE origin = 'caption'"),
            bytes=store.database.size_bytes(),
            budget=settings.storage.budget,
            live_budget=settings.storage.live_budget,
            streams=streams,
            things=store.database.value("SELECT count(*) FROM things"),
            latent_bytes=store.latent.total_bytes(),
            passages=store.texts.counts(),
            objects=store.database.value("SELECT count(*) FROM objects"),
            covered=round(covered(store.streams.all()), 4),
        )


def covered(streams: Collection[Stream]) -> float:
    """Returns the fraction of the streams' expected length that has been ingested."""
    expected = sum(stream.expected_end for stream in streams)
    return sum(stream.end_time for stream in streams) / expected if expected else 1.0


def content_bytes(store: Store) -> tuple[float, float]:
    """Returns the bytes that grow with a stream's length, and those of the fixed latent slots."""
    ((growing, fixed),) = store.database.run(
        """SELECT (SELECT total(length(key) + length(crop_keys)) FROM keyframes)
               + (SELECT total(length(jpeg)) FROM pictures)
               + (SELECT total(length(text) + coalesce(length(jpeg), 0)) FROM texts)
               + (SELECT total(length(key)) FROM text_keys)
               + (SELECT total(length(tensors)) FROM latent_slots WHERE archived),
               (SELECT total(length(tensors)) FROM latent_slots WHERE NOT archived)"""
    )
    return growing, fixed
