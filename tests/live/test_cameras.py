import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing, suppress

import pytest

from mmmem.io.images import to_jpeg
from mmmem.live.plan import LiveSource, Plan
from tests.live.support import eventually, free_port, http_server
from tests.support import flat, write_video

QUICK = {"sampling.fps": 5, "captions.enabled": False}


class RtspServer:
    """MediaMTX, with a password, and FFmpeg publishing a file to it."""

    def __init__(self, folder):
        self.port, self._folder, self._processes = free_port(), folder, []
        self.url = f"rtsp://ann:hunter2@127.0.0.1:{self.port}/door"
        (folder / "mediamtx.yml").write_text(
            f"rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\nlogLevel: error\n"
            "rtmp: no\nhls: no\nwebrtc: no\nsrt: no\npaths: {all_others: {}}\n"
            "authInternalUsers: [{user: ann, pass: hunter2, "
            "permissions: [{action: publish}, {action: read}]}]\n"
        )

    def start(self, colour):
        self._processes.append(subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=self._folder))
        eventually(self._is_listening)
        video = write_video(self._folder / f"{colour}.mp4", [(colour, 4)], fps=10)
        publish = f"ffmpeg -v quiet -nostdin -re -stream_loop -1 -i {video.name} -c copy -f rtsp"
        line = [*publish.split(), "-rtsp_transport", "tcp", self.url]
        self._processes.append(subprocess.Popen(line, cwd=self._folder))

    def freeze(self):
        self._processes[0].send_signal(signal.SIGSTOP)

    def close(self):
        while self._processes:
            (process := self._processes.pop(0)).kill()
            process.wait()

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@pytest.fixture
def rtsp(tmp_path, ffmpeg):
    if not shutil.which("mediamtx"):
        pytest.skip("needs the mediamtx program")
    with closing(RtspServer(tmp_path)) as server:
        yield server


def source_of(client):
    return client.health()["sources"][0]


def test_rtsp_resumes_after_three_stops_and_a_freeze(start, rtsp, caplog):
    rtsp.start("red")
    served = start(Plan([LiveSource.parse(f"door={rtsp.url}")]), overrides=QUICK)
    client = served.client
    eventually(lambda: client.search("red"))
    for colour in "lime", "blue", "yellow", "cyan":
        rtsp.freeze() if colour == "cyan" else rtsp.close()
        eventually(lambda: source_of(client)["state"] == "interrupted")
        rtsp.close()
        rtsp.start(colour)
        eventually(lambda colour=colour: client.search(colour))
    gaps = client.info()["streams"][0]["gaps"]
    assert len(gaps) == 4
    assert gaps[3]["cause"] == "no picture came for 10 seconds"
    assert gaps[3]["end"] - gaps[3]["start"] >= 10
    assert client.search("red")[0]["end"] == gaps[0]["start"]
    told = caplog.text + str(client.health()) + str(client.info())
    served.stop()
    assert "hunter2" not in told
    assert all(b"hunter2" not in file.read_bytes() for file in served.watch.folder.iterdir())


def test_a_wrong_password_is_named_as_the_cause(start, rtsp):
    rtsp.start("red")
    client = start(Plan([LiveSource.parse(rtsp.url.replace("hunter2", "wrong"))])).client
    eventually(lambda: source_of(client)["detail"] == "the login was refused")
    assert client.health()["status"] == "degraded"


def test_mjpeg_over_http_and_a_camera_that_sends_nothing(start):
    def respond(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
        request.end_headers()
        jpeg = to_jpeg(flat("blue"), 90)
        head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        with suppress(OSError):
            while True:
                request.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.03)

    with ExitStack() as opened:
        host = opened.enter_context(http_server(respond))
        mute = opened.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        texts = f"mute=rtsp://127.0.0.1:{mute}/", f"yard=http://{host}/video"
        served = start(Plan(list(map(LiveSource.parse, texts))), overrides=QUICK)
        assert eventually(lambda: served.client.search("blue"))[0]["source"] == "yard"
        eventually(lambda: source_of(served.client)["state"] == "interrupted")
        assert "no picture came" in source_of(served.client)["detail"]
        served.stop()
