// Jump to any asset or job by name, URI, tag or owner, and to any page by two keys.

const CHORD_MS = 1500;
const REFUSED = "The server could not search for that. Try fewer words.";
const UNANSWERED = "The server does not answer.";

export function startFinder() {
  const dialog = document.getElementById("finder");
  const input = dialog.querySelector("input");
  const list = dialog.querySelector("[role=listbox]");
  let searching = Promise.resolve();
  let latest = 0;
  let chordUntil = 0;

  const chosen = () => list.querySelector("[aria-selected=true]");

  function choose(option) {
    if (!option) return;
    chosen()?.setAttribute("aria-selected", "false");
    option.setAttribute("aria-selected", "true");
    input.setAttribute("aria-activedescendant", option.id);
    option.scrollIntoView({ block: "nearest" });
  }

  async function search() {
    const turn = ++latest;
    const url = `${document.body.dataset.root}find?q=${encodeURIComponent(input.value)}`;
    const response = await fetch(url).catch(() => null);
    const html = response?.ok ? await response.text() : `<p>${response ? REFUSED : UNANSWERED}</p>`;
    if (turn !== latest) return;
    list.replaceChildren(...new DOMParser().parseFromString(html, "text/html").body.children);
    choose(list.querySelector("a"));
  }

  input.addEventListener("focus", () => (searching = search()));
  input.addEventListener("input", () => (searching = search()));
  input.addEventListener("keydown", async (event) => {
    if (!["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
    event.preventDefault();
    await searching;
    if (event.key === "Enter") chosen()?.click();
    else choose(chosen()?.[event.key === "ArrowUp" ? "previousElementSibling" : "nextElementSibling"]);
  });

  document.addEventListener("keydown", (event) => {
    const command = event.ctrlKey || event.metaKey;
    const busy = event.target.closest("input, textarea, select, dialog");
    if ((command && event.key === "k") || (!busy && !command && event.key === "/")) {
      event.preventDefault();
      if (!dialog.open) dialog.showModal();
      input.select();
    } else if (busy || command || event.altKey) {
      chordUntil = 0;
    } else if (performance.now() < chordUntil) {
      chordUntil = 0;
      document.querySelector(`[data-chord="${CSS.escape(event.key)}"]`)?.click();
    } else if (event.key === "g") {
      chordUntil = performance.now() + CHORD_MS;
    } else if (event.key === "?") {
      document.getElementById("keys").showModal();
    }
  });
}
