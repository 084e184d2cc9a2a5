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
  const wanted = new Set(keys);
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  let next = parent.firstElementChild;
  items.forEach((item, place) => {
    const child = old.get(keys[place]) ?? create(item);
    child.dataset.key = keys[place];
    update(child, item);
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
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

// A problem stays until it is dismissed.
export function complain({ message }) {
  const problems = byId("problems");
  if ([...problems.children].some((each) => each.firstChild.textContent === message)) return;
  const dismiss = make("button", { ariaLabel: "Dismiss", onclick: () => dismiss.parentElement.remove() }, "×");
  problems.append(make("p", { className: "problem" }, make("span", {}, message), dismiss));
}

// Resolves to the value of the button that closed it.
export function opened(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => dialog.addEventListener("close", () => done(dialog.returnValue), { once: true }));
}

export function isSure(question, action) {
  [byId("sure-text").textContent, byId("sure").textContent] = [question, action];
  return opened(byId("sure-dialog"));
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
