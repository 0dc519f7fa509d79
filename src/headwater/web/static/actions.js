// Buttons that change something are forms, and are sent to the same API that programs use.

import { refresh } from "./live.js";
import { FieldError, checkedJson, objectOf, paramsOf, placeBeside } from "./params.js";

const TOAST_MS = 5000;

function toast(message, { failed = false } = {}) {
  const note = document.createElement("p");
  note.className = failed ? "toast failed" : "toast";
  note.textContent = message;
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), failed ? 3 * TOAST_MS : TOAST_MS);
}

function jsonOf(field) {
  if (field.type === "checkbox") return JSON.stringify(field.checked);
  if (field.type === "number") return JSON.stringify(Number(field.value));
  return "json" in field.dataset ? checkedJson(field.value, field.name) : JSON.stringify(field.value);
}

function bodyOf(form) {
  const members = new Map();
  for (const field of form.elements) {
    if (!field.name || field.value.trim() === "" || "viewOnly" in field.dataset) continue;
    members.set(field.name, jsonOf(field));
  }
  const params = paramsOf(form);
  if (params.size && members.has("params")) {
    throw new Error("Give the parameters in their fields or as JSON, and not both ways.");
  }
  if (params.size) members.set("params", params);
  return objectOf(members);
}

async function send(form, url) {
  const body = bodyOf(form);
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body }).catch(() => {
    throw new Error("The server did not answer. Check that it is running, then try again.");
  });
  if (response.status === 401) {
    location.reload(); // which leads to the sign-in page, and back here
    throw new Error("The session has ended. Sign in again.");
  }
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new FieldError(answer.error ?? `The server answered ${response.status}.`, answer.field);
  return answer;
}

function showProblem(form, error) {
  const beside = error.field === "params" && placeBeside(form, error.message);
  const place = beside || form.querySelector("[role=alert]:not([data-beside])");
  if (!place) return toast(error.message, { failed: true });
  place.textContent = error.message;
  const field = beside ? beside.parentElement.querySelector("[data-param]") : form.elements.namedItem(error.field ?? "");
  field?.focus?.();
}

async function submit(form, action) {
  const dialog = form.closest("dialog");
  for (const problem of form.querySelectorAll("[role=alert]")) problem.textContent = "";
  form.toggleAttribute("data-ui-busy", true);
  try {
    const answer = await send(form, action.post);
    dialog?.close();
    if (action.then) return location.assign(action.then.replace("ID", answer.id));
    toast(action.done.replace("COUNT", answer.count?.toLocaleString("en") ?? "COUNT"));
    await refresh();
  } catch (error) {
    showProblem(form, error);
  } finally {
    form.removeAttribute("data-ui-busy");
  }
}

export function startActions() {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    const action = { ...form.dataset, ...event.submitter?.dataset };
    if (!action.post) return;
    event.preventDefault();
    if (!form.hasAttribute("data-ui-busy")) submit(form, action);
  });
  document.addEventListener("click", (event) => {
    const opener = event.target.closest("[data-opens]");
    if (opener) document.getElementById(opener.dataset.opens).showModal();
    if (event.target.closest("[data-closes]") || event.target.matches("dialog")) {
      event.target.closest("dialog").close();
    }
  });
}
