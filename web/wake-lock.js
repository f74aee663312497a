// Keeps the screen on, because a locked phone's page neither sounds nor captures.

let sentinel = null;
let isRequesting = false;
let hasFailed = false;

// True if the browser has no wake lock (over HTTP), has refused it, or has released it (on a low battery).
export const canScreenLock = () => hasFailed || (!isRequesting && Boolean(sentinel?.released));

async function requestWakeLock() {
  if (document.hidden || isRequesting || (sentinel && !sentinel.released)) return;
  isRequesting = true;
  sentinel = await navigator.wakeLock?.request("screen").catch(() => null);
  [isRequesting, hasFailed] = [false, !sentinel];
}

// Safari grants the lock only after a user gesture, and every browser releases it when the page is hidden.
for (const type of ["click", "keydown", "visibilitychange"]) document.addEventListener(type, requestWakeLock);
requestWakeLock();
