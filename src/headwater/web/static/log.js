// Follows the log of an attempt. The text is only ever added as text.

const POLL_MS = 500;
const KEPT_CHARACTERS = 2_000_000;

const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g; // colours and cursor moves
const UNFINISHED_CODE = /\x1b(\[[\d;?]*)?$/;

const followed = new WeakSet();
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A progress bar draws itself again after each carriage return, and its last drawing stands.
const lastDrawing = (line) => line.split("\r").findLast((part) => part !== "") ?? "";

/** Add whole lines, and put the unfinished one in place of the one before. Return that one. */
function append(log, text) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  const open = lines.pop();
  log.querySelector("span")?.remove();
  if (lines.length) log.append(`${lines.map(lastDrawing).join("\n")}\n`);
  let length = log.textContent.length;
  while (length > KEPT_CHARACTERS && log.childNodes.length > 1) {
    length -= log.firstChild.length;
    log.firstChild.remove();
    log.toggleAttribute("data-ui-cut", true);
  }
  if (open) {
    const unfinished = document.createElement("span");
    unfinished.textContent = lastDrawing(open.replace(UNFINISHED_CODE, ""));
    log.append(unfinished);
  }
  if (atEnd) log.scrollTop = log.scrollHeight;
  return lastDrawing(open) + (open.endsWith("\r") ? "\r" : "");
}

async function follow(log) {
  let offset = 0;
  let open = "";
  while (log.isConnected) {
    // Asked before the read, so that what was written just before the end is not missed.
    const running = log.parentElement.hasAttribute("data-running");
    const response = document.hidden
      ? null
      : await fetch(`${log.dataset.source}&offset=${offset}`).catch(() => null);
    if (response?.ok) {
      const part = await response.json();
      if (part.text) open = append(log, open + part.text);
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
