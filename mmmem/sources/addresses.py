"""Downloads the recording at a web address into the cache, with the site's subtitles."""

import heapq
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av

from mmmem.config.extras import needing
from mmmem.errors import SourceError, first_line
from mmmem.io.journal import digest
from mmmem.io.paths import cache_folder, cache_part, file_lock, private_folder
from mmmem.io.terminal import Progress
from mmmem.sources.container import open_media
from mmmem.sources.library import is_subtitle_file

DOWNLOADS = "downloads"
MAX_BYTES = 4_000_000_000
# The comma keeps a site's video and sound apart, since yt-dlp needs ffmpeg to join them.
_FORMATS, _PREFERRED = "bv*,ba", ["res:720", "vcodec:h264"]
_NAME_BYTES = 150

log = logging.getLogger(__name__)
_silent = logging.Logger("yt-dlp", logging.CRITICAL)


def is_address(named: object) -> bool:
    return isinstance(named, str) and bool(re.match("https?://", named, re.IGNORECASE))


def download(address: str) -> Path:
    """Returns the file, which is named by its title. An address is fetched only once."""
    folder = cache_part(DOWNLOADS) / digest(address)
    with file_lock(folder.parent / ".lock"):
        if not folder.is_dir():
            unfinished = folder.with_suffix(".part")
            try:
                _fetch(address, private_folder(unfinished))
            except SourceError:  # an interrupted download stays, to be resumed
                shutil.rmtree(unfinished)
                raise
            unfinished.rename(folder)
    (folder / ".used").touch()
    return next(e for e in folder.iterdir() if e.name != ".used" and not is_subtitle_file(e))


def remove_download(path: str | None) -> None:
    """Does nothing to a file that is not in the cache's folder of downloads."""
    if (
        path
        and (folder := Path(path).parent).resolve().parent == cache_folder().resolve() / DOWNLOADS
    ):
        shutil.rmtree(folder, ignore_errors=True)


def _fetch(address: str, folder: Path) -> None:
    with needing("web", "a web address"):
        import yt_dlp

    site = "that address"
    with suppress(ValueError):  # the rest of an address may hold a secret
        site = urlsplit(address).hostname or site

    def on_progress(status: dict[str, Any]) -> None:
        size = status.get("downloaded_bytes") or 0
        if max(size, status.get("total_bytes") or 0) > MAX_BYTES:
            raise SourceError(f"the recording at {site} is over 4 GB; download it yourself")
        bar.advance_to(size / 1e6)

    options = {
        "format": _FORMATS,
        "format_sort": _PREFERRED,
        "paths": {"home": str(folder)},
        "outtmpl": {"default": "%(format_id).40B.%(ext)s", "subtitle": "words.%(ext)s"},
        "subtitlesformat": "vtt/srt/ttml/ass",
        "noplaylist": True,
        "playlistend": 2,
        "extract_flat": "in_playlist",
        "skip_unavailable_fragments": False,
        "fixup": "never",
        "cachedir": False,
        "noprogress": True,
        "color": "never",
        "logger": _silent,
        "progress_hooks": [on_progress],
    }
    with (
        Progress(f"Downloading from {site}", None, "MB") as bar,
        yt_dlp.YoutubeDL(options) as loader,
    ):
        try:
            info = _only_recording(loader, loader.extract_info(address, download=False), site)
            if language := _language(info):
                wanted = {"subtitleslangs": [re.escape(language)]}
                switches = "writesubtitles", "writeautomaticsub", "skip_download"
                loader.params |= wanted | dict.fromkeys(switches, True)
                try:
                    loader.process_ie_result(deepcopy(info), download=True)
                except yt_dlp.utils.DownloadError:
                    log.warning(
                        "%s does not give its subtitles, so the speech is transcribed", site
                    )
                loader.params |= dict.fromkeys(switches, False)
            info = loader.process_ie_result(info, download=True)
        except yt_dlp.utils.YoutubeDLError as error:
            cause = re.sub(r"https?://\S+|ERROR: (\[\w+\] \S+: )?", "", first_line(error)).strip(
                ": "
            )
            raise SourceError(f"cannot download from {site} ({cause}); check the address") from None
    title = yt_dlp.utils.sanitize_filename(info.get("title") or site).strip(". ") or site
    _finish(folder, info, title.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore"))


def _only_recording(loader: Any, info: dict[str, Any], site: str) -> dict[str, Any]:
    if len(entries := list(info.get("entries", [info]))) != 1:
        raise SourceError(f"that page of {site} is a list; give the address of one recording")
    if "entries" in info:
        info = loader.process_ie_result(entries[0], download=False)
    if info.get("is_live") or (info.get("direct") and _is_endless(loader, info["url"])):
        raise SourceError(f"that is a live stream of {site}; give its stream's address to `watch`")
    return info


def _is_endless(loader: Any, url: str) -> bool:
    """Whether it is a camera's MJPEG or a radio station."""
    with loader.urlopen(url) as reply:
        is_radio = any(name.lower().startswith("icy-") for name in reply.headers)
        return is_radio or reply.headers.get("Content-Type", "").startswith("multipart/")


def _language(info: dict[str, Any]) -> str | None:
    """Prefers subtitles in the spoken language, and takes no machine's translation."""
    spoken = (info.get("language") or "en").partition("-")[0]
    written = [each for each in info.get("subtitles") or () if each not in ("live_chat", "danmaku")]
    heard = [each for each in info.get("automatic_captions") or () if each.endswith("-orig")]
    ranked = sorted([*written, *heard], key=lambda each: each.partition("-")[0] != spoken)
    return next(iter(ranked), None)


def _finish(folder: Path, info: dict[str, Any], title: str) -> None:
    """Leaves one recording and its subtitles in the folder, under the title."""
    files = list(dict.fromkeys(Path(each["filepath"]) for each in info["requested_downloads"]))
    with open_media(files[0]) as container:
        lacks_sound = not container.streams.audio
    if lacks_sound and files[1:]:
        _join(files, joined := folder / "joined.mkv")
        files.insert(0, joined)
    for file in files[1:]:
        file.unlink()
    for words in list(folder.glob("words.*")):
        if is_subtitle_file(words):
            words.rename(folder / f"{title}{words.name.removeprefix('words')}")
        else:
            words.unlink()
    files[0].rename(folder / f"{title}{files[0].suffix}")


def _join(files: list[Path], path: Path) -> None:
    with ExitStack() as opened:
        tracks = [opened.enter_context(open_media(each)).streams for each in files]
        sources = tracks[0].video[0], tracks[1].audio[0]
        try:
            with av.open(f"file:{path}", "w") as output:
                copies = {each: output.add_stream_from_template(each, True) for each in sources}
                for packet in heapq.merge(*map(_packets, sources), key=_seconds):
                    packet.stream = copies[packet.stream]
                    output.mux(packet)
        except (av.FFmpegError, ValueError) as error:
            cause = first_line(error)
            raise SourceError(
                f"cannot join its video and sound ({cause}); download it yourself"
            ) from None


def _packets(track: Any) -> Iterator[Any]:
    return (each for each in track.container.demux(track) if each.size and each.pts is not None)


def _seconds(packet: Any) -> float:
    return float((packet.pts if packet.dts is None else packet.dts) * packet.time_base)
