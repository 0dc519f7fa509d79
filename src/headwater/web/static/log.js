// Follows the log of an attempt. The text is only ever added as text.

const POLL_MS = 500;
const BLOCK_CHARACTERS = 10_000; // laying out megabytes at once would freeze the tab

const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g; // colours and cursor moves
const UNFINISHED_CODE = /\x1b(\[[\d;?]*)?$/;
const HALF_CHARACTER = /[\ud800-\udbff]$/;

const followed = new WeakSet();
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A progress bar draws itself again after each carriage return, and its last drawing stands.
const lastDrawing = (line) => line.split("\r").findLast((part) => part !== "") ?? "";

/** Cut text at the ends of lines. Only a line that is longer than a block is cut within. */
function* blocksOf(text) {
  for (let start = 0, end; start < text.length; start = end) {
    const part = text.slice(start, start + BLOCK_CHARACTERS).replace(HALF_CHARACTER, "");
    end = start + (part.lastIndexOf("\n") + 1 || part.length || 1);
    const block = document.createElement("div");
    block.textContent = text.slice(start, end);
    block.style.containIntrinsicHeight = `auto ${Math.max(block.textContent.split("\n").length - 1, 1)}lh`;
    yield block;
  }
}

/** Add whole lines, and put the unfinished one in place of the one before. Return that one. */
function append(log, text) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  const open = lines.pop();
  for (const block of log.querySelectorAll(".unfinished")) block.remove();
  if (lines.length) log.append(...blocksOf(`${lines.map(lastDrawing).join("\n")}\n`));
  for (const block of blocksOf(lastDrawing(open.replace(UNFINISHED_CODE, "")))) {
    block.className = "unfinished";
    log.append(block);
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
