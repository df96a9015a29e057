// Building the page. Users' text is only ever set through textContent, so it stays text.

export const byId = (id) => document.getElementById(id);

/** Append an element of the parent's own kind, HTML or SVG. */
export function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  set(child, attributes).textContent = text;
  return parent.appendChild(child);
}

export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function emptied(id) {
  byId(id).replaceChildren();
  return byId(id);
}

/** Say something in the header, until the next thing is said. */
export function notify(text) {
  byId("notice").textContent = text;
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
