// The server writes every time, in the zone that this cookie names. So live updates keep it.

import { refresh } from "./live.js";

const YEAR_SECONDS = 365 * 86400;
const CHOSEN_UTC = "utc";

const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
const stored = () => document.cookie.match(/(?:^|; )headwater_zone="?([^;"]*)/)?.[1] ?? "UTC";

function show(zone) {
  document.cookie = `headwater_zone=${zone}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
  refresh();
}

export function startZone() {
  if (stored() !== CHOSEN_UTC && stored() !== own) show(own); // a first visit, or a journey
  document.addEventListener("click", (event) => {
    if (event.target.closest("[data-switches-zone]")) show(stored() === CHOSEN_UTC ? own : CHOSEN_UTC);
  });
}
