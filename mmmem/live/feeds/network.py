"""RTSP and HTTP streams."""

from pathlib import Path

from mmmem.live.addresses import Address, checked_url
from mmmem.live.feed import Kind
from mmmem.live.filming import film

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


KIND = Kind(_parse, lambda url, rig: film(url, None, _OPTIONS, rig))
