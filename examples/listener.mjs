// Print alerts as they come: node listener.mjs [ws://HOST:PORT]
//
// It needs Node.js 26, and no package.
// Off loopback, set TONEWATCH_TOKEN to a token from `tonewatch pair --view`.
// For wss://, set NODE_EXTRA_CA_CERTS to the file from `tonewatch authority`.

const TIMEOUT_MS = 3000; // The monitor sends a message every second.
const RETRY_MS = 1000;

const serverUrl = process.argv[2] ?? "ws://127.0.0.1:8765";
const token = process.env.TONEWATCH_TOKEN;
const headers = token ? { Authorization: `Bearer ${token}` } : {};

function listen() {
  const socket = new WebSocket(`${serverUrl}/ws`, { headers });
  const watchdog = setTimeout(reconnect, TIMEOUT_MS);

  function reconnect() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onerror = socket.onclose = null;
    socket.close();
    console.log("The monitor is unreachable, or rejects the token or the name. Trying again.");
    setTimeout(listen, RETRY_MS);
  }

  socket.onerror = socket.onclose = reconnect;
  socket.onmessage = ({ data }) => {
    watchdog.refresh();
    const { type, bed, state, reason } = JSON.parse(data);
    if (type === "status" || type === "alert") console.log(bed, type, state, reason ?? "");
  };
}

listen();
