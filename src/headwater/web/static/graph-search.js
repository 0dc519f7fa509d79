// The matches under the graph's search field. Enter with none of them picked submits the text.

let latest = 0;

const field = () => document.getElementById("graph-search");
const list = () => document.getElementById("graph-matches");
const picked = () => list().querySelector("[aria-selected=true]");

function clear() {
  latest++;
  list().replaceChildren();
  field().removeAttribute("aria-activedescendant");
}

async function search() {
  const text = field().value.trim();
  picked()?.removeAttribute("aria-selected");
  if (!text) return clear();
  const turn = ++latest;
  const response = await fetch(`${list().dataset.source}?q=${encodeURIComponent(text)}`).catch(() => null);
  const html = response?.ok && !response.redirected ? await response.text() : "";
  if (turn !== latest) return;
  list().replaceChildren(...new DOMParser().parseFromString(html, "text/html").body.children);
}

function pick(step) {
  const options = [...list().querySelectorAll("a")];
  const option = options.at(picked() ? (options.indexOf(picked()) + step) % options.length : Math.min(step, 0));
  picked()?.removeAttribute("aria-selected");
  option?.setAttribute("aria-selected", "true");
  if (option) field().setAttribute("aria-activedescendant", option.id);
}

/** Give the keys back to the graph. */
function leave() {
  clear();
  field().blur();
}

export function startSearch() {
  document.addEventListener("input", (event) => event.target === field() && search());
  document.addEventListener("submit", (event) => event.target === field()?.form && leave());
  // Safari does not focus a link, so the list would close before the click arrived.
  document.addEventListener("mousedown", (event) => list()?.contains(event.target) && event.preventDefault());
  addEventListener("click", (event) => list()?.contains(event.target) && leave());
  document.addEventListener("keydown", (event) => {
    if (event.target !== field()) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") pick(event.key === "ArrowUp" ? -1 : 1);
    else if (event.key === "Enter" && picked()) picked().click();
    else if (event.key === "Escape") leave();
    else return;
    event.preventDefault();
  });
}
