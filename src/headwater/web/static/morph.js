// Make a live element match a newly rendered one, so that focus, scroll and selection survive.

// The server never sends these; they are what the person or another module has set.
const isOurs = (name) => name === "style" || name === "open" || name.startsWith("data-ui-");

const matches = (one, other) => one.nodeName === other.nodeName && one.id === other.id;

export function morph(live, next) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.nodeValue !== next.nodeValue) live.nodeValue = next.nodeValue;
    return;
  }
  if (live.matches("[data-own], dialog[open]") || live.isEqualNode(next)) return;
  if (next.matches("[id][data-pending]")) return; // what is there stays until its successor is ready
  const changed = (name) => live.getAttribute(name) !== next.getAttribute(name);
  // What someone is typing stays, unless the server now has another value for the field.
  if (live instanceof HTMLInputElement && live !== document.activeElement) {
    if (changed("value")) live.value = next.value;
    if (changed("checked")) live.checked = next.checked;
  }
  if (live instanceof HTMLOptionElement && changed("selected")) live.selected = next.selected;
  for (const name of live.getAttributeNames()) {
    if (!next.hasAttribute(name) && !isOurs(name)) live.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name !== "open" && changed(name)) live.setAttribute(name, value);
  }
  morphChildren(live, next);
}

function morphChildren(live, next) {
  const byId = new Map([...live.children].filter((each) => each.id).map((each) => [each.id, each]));
  const wanted = [...next.childNodes];
  const wantedIds = new Set(wanted.map((each) => each.id));
  for (const [id, child] of byId) if (!wantedIds.has(id)) child.remove();
  let at = live.firstChild;
  for (const child of wanted) {
    const old = child.id ? byId.get(child.id) : at;
    if (old && matches(old, child)) {
      if (old === at) at = at.nextSibling;
      else live.insertBefore(old, at);
      morph(old, child);
    } else {
      live.insertBefore(child, at);
    }
  }
  while (at) {
    const extra = at;
    at = at.nextSibling;
    extra.remove();
  }
}
