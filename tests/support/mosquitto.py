"""A real broker on loopback, and a plain client of it."""

import contextlib
import getpass
import json
import queue
import shutil
import signal
import socket
import subprocess
import threading
import time

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support.servers import get_free_port, wait_until


class Mosquitto:
    def __init__(self, directory, config="allow_anonymous true"):
        self.port = get_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = directory / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{config}\n"
        )
        self.start()

    def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self.process = subprocess.Popen([program, "-c", self._config], stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)

    def stop(self, signal_number=signal.SIGKILL):
        self.process.send_signal(signal_number)
        self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Subscriber:
    def __init__(self, broker):
        self._messages = queue.Queue()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _, __, message: self._messages.put(message)
        self.client.connect("127.0.0.1", broker.port)
        self.client.subscribe("#", 1)
        self.client.loop_start()

    def wait_for(self, topic, payload=None, /, timeout_seconds=15, **fields):
        endpoint = time.monotonic() + timeout_seconds
        while True:
            message = self._messages.get(timeout=max(endpoint - time.monotonic(), 0))
            is_match = message.topic == topic and payload in (None, message.payload)
            if is_match and (not fields or fields.items() <= json.loads(message.payload).items()):
                return message


class TcpProxy:
    """A proxy to the broker that can drop traffic without notifying either peer."""

    def __init__(self, broker):
        self._broker, self._listener = broker, socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_connected, self._connections = True, []
        threading.Thread(target=self._accept, daemon=True).start()

    def disconnect(self):
        self.is_connected = False

    def drop_client_connection(self):
        """Close the client's side only, so that the broker keeps a stale connection."""
        for client_socket, _ in self._connections[-1:]:
            client_socket.shutdown(socket.SHUT_RDWR)

    def close_stale_connections(self):
        for _, broker_socket in self._connections[:-1]:
            with contextlib.suppress(OSError):
                broker_socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        for connection in (
            self._listener,
            *(endpoint for socket_pair in self._connections for endpoint in socket_pair),
        ):
            connection.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client_socket = self._listener.accept()[0]
                if not self.is_connected:
                    client_socket.close()
                    continue
                broker_socket = socket.create_connection(("127.0.0.1", self._broker.port))
                self._connections.append((client_socket, broker_socket))
                for socket_pair in (client_socket, broker_socket), (broker_socket, client_socket):
                    threading.Thread(target=self._forward, args=socket_pair, daemon=True).start()

    def _forward(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65_536)) and self.is_connected:
                sink.sendall(data)
