"""Print alerts as they come: python listener.py [ws://HOST:PORT]

Off loopback, set TONEWATCH_TOKEN to a token from `tonewatch pair --view`.
For wss://, set TONEWATCH_CA to the file from `tonewatch authority`.
"""

import json
import os
import ssl
import sys

from websockets.sync.client import connect

server_url = sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:8765"
token = os.environ.get("TONEWATCH_TOKEN")
headers = {"Authorization": f"Bearer {token}"} if token else {}
ca_file = os.environ.get("TONEWATCH_CA")
tls_context = ssl.create_default_context(cafile=ca_file) if server_url.startswith("wss:") else None

with connect(f"{server_url}/ws", additional_headers=headers, ssl=tls_context) as socket:
    while True:
        message = json.loads(socket.recv(timeout=3))  # A 3 s timeout means a lost connection.
        if message["type"] in ("status", "alert"):
            print(
                message["bed"],
                message["type"],
                message["state"],
                message["reason"] or "",
                flush=True,
            )
