import io
import shutil
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import av
import pytest

from mmmem.io.images import to_jpeg
from mmmem.live.plan import LiveSource, Plan, StandingQuestion
from mmmem.sources.live import PendingFrame
from tests.live.support import call, eventually, free_port, http_server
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

    def start(self, colour, video=None):
        self._processes.append(subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=self._folder))
        eventually(self._is_listening)
        video = video or write_video(self._folder / f"{colour}.mp4", [(colour, 4)], fps=10)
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


def as_mjpeg(request):
    request.send_response(200)
    request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
    request.end_headers()
    jpeg = to_jpeg(flat("blue"), 90)
    head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
    with suppress(OSError):
        while True:
            request.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.03)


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


@pytest.fixture
def speech(tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the espeak-ng program")
    text = "Good morning. There is a parcel for you at the door."
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "said.wav", text], check=True)
    return tmp_path / "said.wav"


def test_speech_over_rtsp_is_found_and_its_alert_has_a_clip(start, rtsp, speech, ffmpeg, tmp_path):
    silent = write_video(tmp_path / "silent.mp4", [("red", 9)], fps=10)
    ffmpeg("-i", silent, "-i", speech, "-af", "apad", "-t", 9, "-c:v", "copy", tmp_path / "v.mp4")
    rtsp.start("red", tmp_path / "v.mp4")
    deaf = LiveSource.parse(f"deaf={rtsp.url}")
    sources = [replace(deaf, name="door", listen=True), deaf]
    questions = [StandingQuestion("someone says morning"), StandingQuestion('"red"')]
    served = start(Plan(sources, questions), overrides={"words.language": "en"})
    said = eventually(lambda: served.client.search("good morning"), 300)[0]
    assert (said["source"], said["origin"]) == ("door", "speech")
    eventually(lambda: call(served, "GET", "api/alerts/1/clip").status == 200)
    with av.open(io.BytesIO(call(served, "GET", "api/alerts/1/clip").data)) as clip:
        assert clip.streams.video and clip.duration / av.time_base > 3
        assert max(abs(each.to_ndarray()).max() for each in clip.decode(audio=0)) > 0.1
    served.stop()
    fired = {(each["question"], each["moment"]["source"]) for each in served.alerts}
    assert fired == {("someone says morning", "door")}


def test_pushed_sound_is_heard_at_its_time(start, speech, ffmpeg, tmp_path):
    ffmpeg("-i", speech, "-ar", 16_000, "-f", "s16le", tmp_path / "said.raw")
    served, sound = start(overrides={"words.language": "en"}), (tmp_path / "said.raw").read_bytes()
    served.watch.push("camera", PendingFrame(flat("red"), time.time() - 100))
    served.watch.push("camera", PendingFrame(flat("red")))
    assert call(served, "POST", "api/sound", body=sound).status == 204
    said = eventually(lambda: served.client.search("good morning"), 300)[0]
    assert said["start"] == pytest.approx(100 - len(sound) / 32_000, abs=10)


@pytest.mark.parametrize("trust", [None, "flag", "file"])
def test_an_unknown_certificate_is_refused(start, tmp_path, colours, monkeypatch, trust):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext"
    line = [*request.split(), "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run(line, check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    if trust == "file":
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with http_server(as_mjpeg, context) as host:
        source = LiveSource.parse(f"https://{host.replace('127.0.0.1', 'localhost')}/")
        served = start(Plan([replace(source, verify=trust != "flag")]), overrides=QUICK)
        eventually(lambda: source_of(served.client)["state"] != "connecting")
        assert source_of(served.client)["state"] == ("live" if trust else "interrupted")
        assert trust or "certificate" in source_of(served.client)["detail"]
        served.stop()


def test_a_wrong_password_is_named_as_the_cause(start, rtsp):
    rtsp.start("red")
    client = start(Plan([LiveSource.parse(rtsp.url.replace("hunter2", "wrong"))])).client
    eventually(lambda: source_of(client)["detail"] == "the login was refused")
    assert client.health()["status"] == "degraded"


def test_mjpeg_over_http_and_a_camera_that_sends_nothing(start):
    with ExitStack() as opened:
        host = opened.enter_context(http_server(as_mjpeg))
        mute = opened.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        texts = f"mute=rtsp://127.0.0.1:{mute}/", f"yard=http://{host}/video"
        served = start(Plan(list(map(LiveSource.parse, texts))), overrides=QUICK)
        assert eventually(lambda: served.client.search("blue"))[0]["source"] == "yard"
        eventually(lambda: source_of(served.client)["state"] == "interrupted")
        assert "no picture came" in source_of(served.client)["detail"]
        served.stop()
