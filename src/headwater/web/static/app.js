import { startActions } from "./actions.js";
import { startFinder } from "./finder.js";
import { startLists } from "./lists.js";
import { startLive } from "./live.js";
import { startZone } from "./zone.js";

const YEAR_SECONDS = 365 * 86400;

// A cookie, so that the server sends the next page in the right colours from its first byte.
function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  const age = root.dataset.theme === system ? 0 : YEAR_SECONDS;
  document.cookie = `headwater_theme=${root.dataset.theme}; path=/; max-age=${age}; samesite=lax`;
}

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-switches-theme]")) switchTheme();
  event.target.closest(".fold")?.parentElement.toggleAttribute("data-ui-open");
});
document.querySelector(".nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

startActions();
startFinder();
startLists();
startLive();
startZone();
