// Follows the log of an attempt. The text is only ever added as text.

const POLL_MS = 500;
const KEPT_CHARACTERS = 2_000_000;

const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g; // colours and cursor moves

const followed = new WeakSet();
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function append(log, text) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.append(text.replace(TERMINAL_CODES, ""));
  let length = log.textContent.length;
  while (length > KEPT_CHARACTERS && log.childNodes.length > 1) {
    length -= log.firstChild.length;
    log.firstChild.remove();
    log.toggleAttribute("data-ui-cut", true);
  }
  if (atEnd) log.scrollTop = log.scrollHeight;
}

async function follow(log) {
  let offset = 0;
  while (log.isConnected) {
    // Asked before the read, so that what was written just before the end is not missed.
    const running = log.parentElement.hasAttribute("data-running");
    const response = document.hidden
      ? null
      : await fetch(`${log.dataset.source}&offset=${offset}`).catch(() => null);
    if (response?.ok) {
      const part = await response.json();
      if (part.text) append(log, part.text);
      log.toggleAttribute("data-ui-read", true);
      const more = part.next_offset > offset;
      offset = part.next_offset;
      if (!more && !running) return;
      if (more && (!running || part.text.length > 10_000)) continue;
    }
    await pause(response?.ok ? POLL_MS : 4 * POLL_MS);
  }
}

function start() {
  const log = document.querySelector("pre[data-source]");
  if (!log || followed.has(log)) return;
  followed.add(log);
  follow(log);
}

document.addEventListener("drawn", start);
start();
