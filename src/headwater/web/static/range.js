// The form of a backfill. It can be started only while its fields are those that were previewed.

import { visitForm } from "./live.js";

const TYPING_MS = 400;

let typing = 0;

const form = () => document.getElementById("range-fields");

// The server writes what it has previewed as each field's default.
function isEdited(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  if (field.options) return [...field.options].some((each) => each.selected !== each.defaultSelected);
  return field.type === "text" && (field.value.trim() || (field.dataset.ifEmpty ?? "")) !== field.defaultValue.trim();
}

function compare() {
  if (!form()) return;
  const edited = [...form().elements].some(isEdited);
  document.getElementById("range").toggleAttribute("data-ui-edited", edited);
  const start = document.getElementById("start");
  if (start) start.disabled = edited || "idle" in start.dataset;
}

/** Fill in some fields, and show their preview. */
export function preview(values) {
  for (const [name, value] of Object.entries(values)) form().elements[name].value = value;
  compare();
  return visitForm(form());
}

document.addEventListener("drawn", compare);
document.addEventListener("input", (event) => {
  if (event.target.form !== form()) return;
  compare();
  clearTimeout(typing);
  typing = setTimeout(() => visitForm(form(), { replace: true }), TYPING_MS);
});
document.addEventListener("change", (event) => event.target.form === form() && clearTimeout(typing));
addEventListener("pageshow", compare); // a browser may put back what had been typed
