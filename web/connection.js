// The WebSocket connection to the monitor, with automatic reconnection and an idle timeout.

import { showToast } from "./dom.js";
import { translate } from "./i18n.js";
import { formatRequestError } from "./reasons.js";

const IDLE_TIMEOUT_MS = 2400; // The monitor sends at least one message a second.
const CONNECT_TIMEOUT_MS = 8000;
const RETRY_DELAY_MS = 1000;

export const getSocketUrl = (path) => new URL(path, location.href).href.replace(/^http/, "ws");

export async function fetchOk(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`).catch((cause) => {
    throw new Error(translate("frame.unreachable"), { cause }); // The browser's own message is in English.
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const fetchText = async (path, query) => (await fetchOk(path, query)).text();

class Connection {
  state = "connecting"; // Then "up", "lost" or "signed_out".
  #socket;
  #timer;
  #lastRef = 0;
  #pendingRequests = new Map();

  open(onMessage, onDisconnect) {
    Object.assign(this, { onMessage, onDisconnect });
    this.#connect();
  }

  get isDown() {
    return ["lost", "signed_out"].includes(this.state);
  }

  // Resolves to the reply. On failure, shows the error in a toast and resolves to null.
  async request(request) {
    const reply = await new Promise((resolve) => {
      if (this.state !== "up") return resolve({ errorText: translate("frame.not_sent") });
      this.#pendingRequests.set(++this.#lastRef, resolve);
      this.#socket.send(JSON.stringify({ ...request, ref: this.#lastRef }));
    });
    if (!reply.errorText) return reply;
    showToast(reply.errorText);
    return null;
  }

  #connect() {
    this.#socket = new WebSocket(getSocketUrl("ws"));
    this.#socket.onclose = () => this.#handleDisconnect();
    this.#socket.onmessage = (event) => this.#handleMessage(JSON.parse(event.data));
    this.#restartTimer(CONNECT_TIMEOUT_MS, () => this.#handleDisconnect());
  }

  #handleMessage(message) {
    if (message.type === "signed_out") {
      this.state = "signed_out";
      return this.#handleDisconnect();
    }
    this.state = "up";
    this.#restartTimer(IDLE_TIMEOUT_MS, () => this.#handleDisconnect());
    const errorText =
      message.type === "error" ? (formatRequestError(message) ?? translate("frame.refused", message)) : null;
    if (this.#pendingRequests.has(message.ref)) this.#pendingRequests.get(message.ref)({ ...message, errorText });
    else if (errorText) showToast(errorText);
    this.#pendingRequests.delete(message.ref);
    this.onMessage(message);
  }

  #handleDisconnect() {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    for (const resolve of this.#pendingRequests.values()) resolve({ errorText: translate("frame.unanswered") });
    this.#pendingRequests.clear();
    if (this.state !== "signed_out") {
      this.state = "lost";
      this.#checkAuthentication();
    }
    // Reconnect even when signed out, because another tab may pair this browser again.
    this.#restartTimer(RETRY_DELAY_MS, () => this.#connect());
    this.onDisconnect();
  }

  // Browsers do not expose the HTTP status of a rejected WebSocket handshake, so request /whoami.
  async #checkAuthentication() {
    const response = await fetch("whoami", { signal: AbortSignal.timeout(RETRY_DELAY_MS * 3) }).catch(() => null);
    if (response?.status !== 401 || this.state !== "lost") return;
    this.state = "signed_out";
    this.onDisconnect();
  }

  #restartTimer(delayMs, callback) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(callback, delayMs);
  }
}

export const connection = new Connection();
