// Building elements. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Keeps the elements of items that stay, and with them their pictures and the focus.
export function reconcile(parent, items, keyOf, create, update = () => {}) {
  const keys = items.map((item) => String(keyOf(item)));
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of old) if (!keys.includes(key)) child.remove();
  items.forEach((item, place) => {
    const child = old.get(keys[place]) ?? create(item);
    child.dataset.key = keys[place];
    update(child, item);
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}

export function setText(element, text) {
  element.hidden = !text;
  if (element.textContent !== text) element.textContent = text;
}

export function toast(element) {
  const toasts = byId("toasts");
  toasts.append(element);
  if (toasts.children.length > 2) toasts.firstChild.remove();
  setTimeout(() => element.remove(), 6000);
}

export const complain = (error) => toast(make("p", { className: "problem" }, error.message));
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
