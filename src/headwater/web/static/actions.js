// Buttons that change something are forms, and are sent to the same API that programs use.

import { refresh } from "./live.js";

const TOAST_MS = 5000;

function toast(message, { failed = false } = {}) {
  const note = document.createElement("p");
  note.className = failed ? "toast failed" : "toast";
  note.textContent = message;
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), failed ? 3 * TOAST_MS : TOAST_MS);
}

// The text itself is sent, because JavaScript would round a large number and make 1 of 1.0.
function checkedJson(field) {
  try {
    JSON.parse(field.value);
    return field.value;
  } catch {
    throw new Error(`The field '${field.name}' is not JSON. Write it like {"rows": 120}.`);
  }
}

function jsonOf(field) {
  if (field.type === "checkbox") return JSON.stringify(field.checked);
  if (field.type === "number") return JSON.stringify(Number(field.value));
  return "json" in field.dataset ? checkedJson(field) : JSON.stringify(field.value);
}

function bodyOf(form) {
  const members = new Map();
  for (const field of form.elements) {
    if (!field.name || field.value.trim() === "" || "viewOnly" in field.dataset) continue;
    members.set(field.name, `${JSON.stringify(field.name)}: ${jsonOf(field)}`);
  }
  return `{${[...members.values()].join(", ")}}`;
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
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

async function submit(form, action) {
  const dialog = form.closest("dialog");
  const problem = form.querySelector("[role=alert]");
  if (problem) problem.textContent = "";
  form.toggleAttribute("data-ui-busy", true);
  try {
    const answer = await send(form, action.post);
    dialog?.close();
    if (action.then) return location.assign(action.then.replace("ID", answer.id));
    toast(action.done.replace("COUNT", answer.count?.toLocaleString("en") ?? "COUNT"));
    await refresh();
  } catch (error) {
    if (problem) problem.textContent = error.message;
    else toast(error.message, { failed: true });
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
