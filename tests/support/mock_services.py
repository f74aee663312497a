"""A local mock of the hosted services. It rejects what each one's API documents as invalid."""

import contextlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

PUSHOVER_USER, PUSHOVER_TOKEN = "u" * 30, "a" * 30
TELEGRAM_TOKEN, TELEGRAM_CHAT = "123456789:" + "b" * 35, "4242"
SLACK_HOOK = "T00000001/B00000001/" + "c" * 24


class RecordedRequest(NamedTuple):
    path: str
    fields: dict
    time: float
    authorization: str | None


def _handle_pushover(fields):
    assert (fields["user"], fields["token"]) == (PUSHOVER_USER, PUSHOVER_TOKEN)
    assert 0 < len(fields["message"]) <= 1024 and len(fields.get("title", "")) <= 250
    assert int(fields.get("priority", 0)) in range(-2, 3)
    if fields.get("priority") == "2":
        assert int(fields["retry"]) >= 30 and 0 < int(fields["expire"]) <= 10_800
    return '{"status": 1}'


def _handle_telegram(fields):
    assert str(fields["chat_id"]) == TELEGRAM_CHAT and 0 < len(fields["text"]) <= 4096
    if fields.get("parse_mode") == "HTML":
        assert "<" not in re.sub("</?(b|i|u|s|code|pre)>", "", fields["text"])
    return '{"ok": true, "result": {"message_id": 1}}'


def _handle_slack(fields):
    assert fields.get("text") or fields.get("blocks") or fields["attachments"][0]["text"]
    return "ok"


_HANDLERS = {
    "/1/messages.json": _handle_pushover,
    f"/bot{TELEGRAM_TOKEN}/sendMessage": _handle_telegram,
    f"/services/{SLACK_HOOK}": _handle_slack,
}


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server.mock
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        fields = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        authorization = self.headers.get("Authorization")
        request = RecordedRequest(self.path, fields, time.monotonic(), authorization)
        mock.received.append(request)
        mock.may_respond.wait(15)
        if mock.is_stalling:
            return self._send_endless_header()
        status, body = mock.status, ""
        try:
            body = _HANDLERS.get(self.path, lambda fields: "")(fields)
        except AssertionError, KeyError, ValueError:
            status = 400
        if status == 200:
            mock.accepted.append(request)
        else:
            body = mock.error_body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **mock.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body.encode())

    do_GET = do_PUT = do_POST

    def _send_endless_header(self):
        with contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
            while self.server.mock.is_stalling:
                self.wfile.write(b"z")
                time.sleep(0.1)

    def log_message(self, *_):
        pass


class MockServer:
    def __init__(self):
        self.received, self.accepted = [], []
        self.status, self.headers, self.is_stalling = 200, {}, False
        self.error_body = ""
        self.may_respond = threading.Event()
        self.may_respond.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler)
        self._server.mock, self.host = self, f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def get_payloads(self, path_prefix):
        return [request.fields for request in self.accepted if request.path.startswith(path_prefix)]

    def close(self):
        self.is_stalling = False
        self._server.shutdown()
        self._server.server_close()
