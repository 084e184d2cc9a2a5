"""RTSP and HTTP streams."""

from pathlib import Path

from mmmem.sources.capture import capture
from mmmem.sources.live import Address, Kind, checked_url

_SCHEMES = "rtsp", "rtsps", "http", "https"
_OPTIONS = {
    "rtsp_transport": "tcp",
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto,rtp",  # no playlist reads a file
    "analyzeduration": "1000000",
}


def _parse(text: str, _: Path) -> Address | None:
    if "://" not in text:
        return None
    url, shown = checked_url(text, _SCHEMES)
    return Address("network", url, shown, shown.partition("://")[2])


KIND = Kind(_parse, lambda url, context: capture(url, None, _OPTIONS, context))
