"""A minimal sender. For a real bed, use `tonewatch send`.

    arecord -q -f S16_LE -r 16000 -t raw | python sender.py BED [ws://HOST:PORT]

Off loopback, set TONEWATCH_TOKEN to a token from `tonewatch pair`.
For wss://, set TONEWATCH_CA to the file from `tonewatch authority`.
"""

import os
import ssl
import sys
import time
from urllib.parse import urlencode

from websockets import WebSocketException
from websockets.sync.client import connect

BLOCK_BYTES = 5120  # 0.16 s of 16-bit little-endian mono.

server_url = sys.argv[2] if len(sys.argv) > 2 else "ws://127.0.0.1:8765"
url = f"{server_url}/ingest?{urlencode({'bed': sys.argv[1], 'rate': 16000})}"
token = os.environ.get("TONEWATCH_TOKEN")
headers = {"Authorization": f"Bearer {token}"} if token else {}
ca_file = os.environ.get("TONEWATCH_CA")
tls_context = ssl.create_default_context(cafile=ca_file) if server_url.startswith("wss:") else None

while True:
    try:
        with connect(url, additional_headers=headers, ssl=tls_context, open_timeout=2) as socket:
            while block := sys.stdin.buffer.read(BLOCK_BYTES):
                socket.send(block)
        break
    except (OSError, WebSocketException) as error:
        print(f"{error}; trying again", file=sys.stderr)
    # Discard audio while disconnected: the monitor would treat late audio as live.
    for _ in range(25):
        if not sys.stdin.buffer.read(BLOCK_BYTES):
            sys.exit("The input ended while the monitor was unreachable.")
        time.sleep(0.04)
