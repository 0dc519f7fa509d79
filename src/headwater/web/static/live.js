// Keeps the page current: the server says when the ledger changed, and the page is drawn again.

import { morph } from "./morph.js";

const CLOCK_MS = 800; // lags and ages move even while the ledger does not
const PATIENCE_MS = 30_000;
const GAP_MS = 300;
const REST_FACTOR = 2; // one page takes at most a third of the server's time

let stream = null;
let timer = 0;
let dueAt = Infinity;
let restUntil = 0;
let latest = 0;
let drawing = false;
let changed = false;

const idleDelay = () => (document.querySelector("[data-pending]") ? GAP_MS : CLOCK_MS);

function plan(delay) {
  const at = Math.max(performance.now() + delay, restUntil);
  if (document.hidden || at >= dueAt) return;
  clearTimeout(timer);
  dueAt = at;
  timer = setTimeout(refresh, at - performance.now());
}

function setConnected(connected) {
  document.body.toggleAttribute("data-ui-offline", !connected);
}

export async function refresh() {
  clearTimeout(timer);
  dueAt = Infinity;
  drawing = true;
  changed = false;
  const turn = ++latest;
  const started = performance.now();
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(location.href, { headers: { accept: "text/html" }, signal });
    const html = await response.text();
    if (turn !== latest) return;
    const next = new DOMParser().parseFromString(html, "text/html");
    const version = next.body.dataset.version;
    // The session ended, or the server now has other scripts and styles.
    if (response.redirected || (version && version !== document.body.dataset.version)) {
      return location.reload();
    }
    setConnected(Boolean(version));
    if (version) {
      document.title = next.title;
      morph(document.getElementById("app"), next.getElementById("app"));
      document.dispatchEvent(new Event("drawn"));
    }
  } catch {
    if (turn !== latest) return;
    setConnected(false);
  }
  drawing = false;
  const now = performance.now();
  restUntil = now + Math.max(GAP_MS, REST_FACTOR * (now - started));
  plan(changed ? 0 : idleDelay());
}

/** Show another view of this page, under its own URL. */
export function visit(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  return refresh();
}

function disconnect() {
  stream?.close();
  stream = null;
  clearTimeout(timer);
  dueAt = Infinity;
}

// A hidden tab lets go of its stream: browsers allow only six connections to one server.
function connect() {
  disconnect();
  if (document.hidden) return;
  stream = new EventSource(`${document.body.dataset.root}api/v1/events`);
  stream.addEventListener("change", (event) => {
    const shown = Number(document.getElementById("app").dataset.revision);
    if (JSON.parse(event.data).revision === shown) return;
    changed = true;
    if (!drawing) plan(0);
  });
  plan(idleDelay());
}

function formUrl(form) {
  // Params may hold a secret, which must stay out of the address and the browser's history.
  const fields = [...new FormData(form)].filter(([name, value]) => value !== "" && name !== "params");
  const query = new URLSearchParams(fields).toString();
  return location.pathname + (query && `?${query}`);
}

/** Show the view that a form's fields describe. */
export const visitForm = (form, options) => visit(formUrl(form), options);

export function startLive() {
  connect();
  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", (event) => event.persisted && connect());
  addEventListener("popstate", refresh);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-view]");
    if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(link.getAttribute("href"));
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("form[data-view]") || event.submitter?.dataset.post) return;
    event.preventDefault();
    visitForm(event.target);
  });
  document.addEventListener("change", (event) => {
    if (event.target.form?.matches("[data-view]") && event.target.type !== "search") {
      visitForm(event.target.form, { replace: true });
    }
  });
  let typing = 0;
  document.addEventListener("input", (event) => {
    if (!event.target.matches("form[data-view] [data-as-typed]")) return;
    clearTimeout(typing);
    typing = setTimeout(() => visitForm(event.target.form, { replace: true }), 120);
  });
}
