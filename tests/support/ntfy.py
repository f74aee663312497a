"""A real ntfy server on loopback, and the messages that a subscriber receives."""

import contextlib
import json
import socket
import sqlite3
import subprocess
import urllib.request

from tests.support.programs import require_program
from tests.support.servers import get_free_port, parse_json_lines, wait_until


def format_contact_toml(name, url, after=0, **extra_fields):
    fields = {"name": name, "url": url, "after_seconds": after, **extra_fields}
    return "[[contacts]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields.items())


def trigger_action(message):
    """Send the HTTP request of the message's action button, as the ntfy app does."""
    (action,) = message["actions"]
    assert action["action"] == "http"
    urllib.request.urlopen(action["url"], action["body"].encode(), 10).close()


class NtfyServer:
    """It has ntfy's default limits, so `get_events` reads its cache and makes no request."""

    def __init__(self, directory, extra_config=""):
        self._program = require_program("ntfy", "script/test installs it if micromamba is present")
        directory.mkdir(parents=True)
        self._config, self.port = directory / "server.yml", get_free_port()
        self._cache, self._log = directory / "cache.db", directory / "log.jsonl"
        self._config.write_text(
            f"listen-http: 127.0.0.1:{self.port}\ncache-file: {self._cache}\n"
            f"log-file: {self._log}\nlog-format: json\nlog-level: debug\n"
            f"auth-file: {directory}/users.db\n{extra_config}"
        )
        self.start()

    def start(self):
        command = [self._program, "serve", "--config", self._config]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def run_admin_command(self, command, *arguments, **env):
        command_line = [self._program, command, "--config", self._config, *arguments]
        result = subprocess.run(command_line, env=env, check=True, capture_output=True, text=True)
        return result.stdout + result.stderr

    def get_url(self, topic, login=""):
        return f"ntfy://{login}127.0.0.1:{self.port}/{topic}"

    def get_events(self, topic):
        with contextlib.closing(sqlite3.connect(self._cache)) as db:
            db.row_factory = sqlite3.Row
            rows = db.execute("SELECT * FROM messages WHERE topic = ? ORDER BY id", [topic])
            events = [{key: value for key, value in dict(row).items() if value} for row in rows]
        return [e | {"actions": json.loads(e["actions"])} if "actions" in e else e for e in events]

    def count_refusals(self):
        """Return the number of HTTP 429 responses so far."""
        entries = parse_json_lines(self._log.read_text())
        return sum(entry.get("http_status") == 429 for entry in entries)

    def get_actionable_messages(self, topic, title=""):
        events = self.get_events(topic)
        return [e for e in events if "actions" in e and e["title"].startswith(title)]

    def get_message_texts(self, topic):
        return [e["message"] for e in self.get_events(topic) if e["event"] == "message"]

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
