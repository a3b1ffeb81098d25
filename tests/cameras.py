"""A network camera that the tests serve on loopback."""

import http.server
import io
import threading
import time
from fractions import Fraction

import av

from tests import made

LONG = made.frame((240, 240), [[(100, 20), (110, 220)]])


class Camera(http.server.ThreadingHTTPServer):
    """Serves H.264 in MPEG-TS, for at most a minute a connection. The test changes `mode` as it goes."""

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Streamer)
        self.mode, self.refusal, self.login, self.requests = "still", None, None, []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def kill(self):
        self.mode = "dead"
        self.shutdown()
        self.server_close()

    def __exit__(self, *_):
        self.kill()


class Streamer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.refusal or self.server.login not in (None, self.headers["Authorization"]):
            self.send_response(self.server.refusal or 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.end_headers()
        pixels, buffer = LONG[:200] if self.server.mode == "resized" else LONG, io.BytesIO()
        with av.open(buffer, "w", format="mpegts", options={"flush_packets": "1"}) as file:
            stream = file.add_stream("libx264", rate=25, options={"tune": "zerolatency", "g": "1"})
            stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            chunk = b""
            for number in range(1500):
                if self.server.mode in ("still", "resized"):
                    picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                    picture.pts, picture.time_base = number, Fraction(1, 25)
                    buffer.seek(0), buffer.truncate()
                    file.mux(stream.encode(picture))
                    chunk = buffer.getvalue()
                try:  # A frozen camera sends its last frame again and again, timestamp and all.
                    self.wfile.write(b"" if self.server.mode == "silent" else chunk)
                except OSError:
                    return
                if self.server.mode == "dead":
                    return
                time.sleep(0.04)

    def log_message(self, *_):
        pass
