// The line as it is now. `status` is null whenever it cannot be vouched for.

import { may, refreshSession, session, token } from "./api.js";

const SILENT_MS = 1400;
const CONNECT_MS = 5000;
const RETRY_MS = 700;
const CONFIRM_EVERY = 8; // messages

/** Events: "message" with each one's `detail`; and "status", also when it has become null. */
export const live = Object.assign(new EventTarget(), { status: null, layout: null, why: "connecting" });

let socket = null;
let dueMs = 0;
let proof = ""; // that the socket was opened with

function lose(why) {
  if (live.status === null && live.why === why) return;
  Object.assign(live, { status: null, why });
  live.dispatchEvent(new Event("status"));
}

function hangUp() {
  if (socket) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }
  socket = null;
}

function drop(why) {
  hangUp();
  dueMs = performance.now() + RETRY_MS;
  lose(why);
}

function take(message) {
  if (!message.live) return lose("daemon");
  live.layout = message.layout ?? live.layout;
  if (message.status) {
    live.status = message.status;
    live.dispatchEvent(new Event("status"));
  }
  live.dispatchEvent(new CustomEvent("message", { detail: message }));
}

function connect() {
  if (!may("view")) return drop("right");
  let count = 0;
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/live`);
  if (!live.status) dueMs = performance.now() + CONNECT_MS;
  proof = token();
  socket.onopen = () => socket.send(proof);
  socket.onmessage = ({ data }) => {
    // After this page itself has hung, what has piled up is old.
    if (count && performance.now() > dueMs) return drop("screen");
    dueMs = performance.now() + SILENT_MS;
    if (++count % CONFIRM_EVERY === 0) socket.send(String(count));
    take(JSON.parse(data));
  };
  socket.onclose = ({ code }) => {
    drop({ 4401: "connecting", 4429: "full" }[code] ?? "screen");
    if (code === 4401) refreshSession().catch(() => {});
  };
}

/** The status is kept meanwhile, since whoever has just signed in is about to act on it. */
function follow() {
  if (socket && !proof && may("view")) return;
  hangUp();
  if (!live.status && may("view")) lose("connecting");
  connect();
}

export function keepFollowing() {
  session.addEventListener("change", follow);
  setInterval(() => performance.now() > dueMs && (socket ? drop("screen") : connect()), 100);
  follow();
}
