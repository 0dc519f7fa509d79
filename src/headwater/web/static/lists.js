// What a link to another view of the same page keeps, and where the reader lands.

let landing = null;

// A filter that was typed and not yet applied goes along with a click on one beside it.
function keepTyped(link, form) {
  const url = new URL(link.href);
  for (const field of form.elements) {
    if (!field.name || ["checkbox", "radio"].includes(field.type)) continue;
    if (field.type === "hidden" && field.name !== "zone") continue; // the link knows better
    if (field.value === "") url.searchParams.delete(field.name);
    else url.searchParams.set(field.name, field.value);
  }
  link.setAttribute("href", url.pathname + url.search);
}

export function startLists() {
  // As the click goes down, so that this comes before the link is followed.
  document.addEventListener(
    "click",
    (event) => {
      const link = event.target.closest("a[data-view]");
      if (!link) return;
      const form = link.closest("#filters .segments")?.closest("#filters").querySelector("form[data-view]");
      if (form) keepTyped(link, form);
      const list = link.closest(".pager") && (link.closest(".card") ?? document.getElementById("main"));
      const named = link.getAttribute("href").split("#")[1];
      landing = list || (named && document.getElementById(named));
    },
    { capture: true },
  );
  document.addEventListener("drawn", () => {
    const top = landing?.getBoundingClientRect?.().top;
    if (top < 0 || top > innerHeight / 2) landing.scrollIntoView();
    landing = null;
  });
}
