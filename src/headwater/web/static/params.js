// Gathers the fields of a job's params as JSON text, and shows a refusal beside its field.
// Text is sent as it was typed, because JavaScript would round a large number and make 1 of 1.0.

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

export class FieldError extends Error {
  constructor(message, field) {
    super(message);
    this.field = field;
  }
}

export function checkedJson(text, name, field = name) {
  try {
    JSON.parse(text);
    return text;
  } catch {
    throw new FieldError(`The field '${name}' is not JSON. Write it like {"rows": 120} or [1, 2].`, field);
  }
}

function jsonOf(field, path) {
  const text = field.value;
  switch (field.dataset.control) {
    case "select":
      return text;
    case "json":
      return checkedJson(text, path.join("."), "params");
    case "number": // the server says what is wrong with one that is none
      return NUMBER.test(text.trim()) ? text.trim() : JSON.stringify(text);
    default:
      return JSON.stringify(text);
  }
}

/** Write a map, whose values are JSON text or further maps, as a JSON object. */
export function objectOf(members) {
  const textOf = (value) => (value instanceof Map ? objectOf(value) : value);
  return `{${[...members].map(([name, value]) => `${JSON.stringify(name)}: ${textOf(value)}`).join(", ")}}`;
}

/** Return the fields that are filled in. An empty one takes its default. */
export function paramsOf(form) {
  const params = new Map();
  for (const field of form.querySelectorAll("[data-param]")) {
    if (field.value === "") continue;
    const path = JSON.parse(field.dataset.param);
    let group = params;
    for (const name of path.slice(0, -1)) {
      if (!group.has(name)) group.set(name, new Map());
      group = group.get(name);
    }
    group.set(path.at(-1), jsonOf(field, path));
  }
  return params;
}

/** Return the place beside the param that a refusal names. It quotes that before anything else. */
export function placeBeside(form, message) {
  const named = message.match(/'([^']+)'/)?.[1] ?? "";
  const covers = (name) => named === name || named.startsWith(`${name}.`) || named.startsWith(`${name}[`);
  return [...form.querySelectorAll("[data-beside]")].find((place) => covers(place.dataset.beside));
}
