"""RTSP and HTTP streams."""

import os
from collections.abc import Iterator
from pathlib import Path

import certifi

from mmmem.sources.capture import capture
from mmmem.sources.live import Address, FeedContext, Kind, RawFrame, checked_url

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


def _capture(url: str, context: FeedContext) -> Iterator[RawFrame]:
    # PyAV's versions differ in whether they verify, and its FFmpeg finds no certificates by itself.
    is_verified = context.verify and url.startswith(("rtsps", "https"))
    trusted = {"ca_file": os.environ.get("SSL_CERT_FILE") or certifi.where()} if is_verified else {}
    return capture(url, None, _OPTIONS | trusted | {"tls_verify": str(int(is_verified))}, context)


KIND = Kind(_parse, _capture)
