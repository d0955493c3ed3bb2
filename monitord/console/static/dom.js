// Building the page. Text only ever enters it as text nodes.

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Leaves alone the children that are the same, so that focus, clicks and screen readers are not upset. */
export function setChildren(node, children) {
  children.forEach((child, index) => {
    const old = node.children[index];
    if (!old) node.append(child);
    else if (old.tagName === child.tagName && old.children.length && child.matches("li, div")) {
      old.className = child.className;
      if (child.children.length) setChildren(old, [...child.children]);
      else old.replaceWith(child);
    } else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (node.children.length > children.length) node.lastElementChild.remove();
}

let toastTimer;

export function toast(text, failed = false) {
  const node = byId("toast");
  Object.assign(node, { textContent: text, hidden: false, className: failed ? "warn" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (node.hidden = true), failed ? 12000 : 3000);
}

/** Shows a form until `submit` takes its values, or the operator cancels. Resolves to whether it took them. */
export function ask({ title, text = "", fields = [], button, submit }) {
  const dialog = byId("dialog");
  const form = dialog.querySelector("form");
  if (dialog.open) return Promise.resolve(false);
  setText(byId("dialog-title"), title);
  setText(byId("dialog-text"), text);
  setText(byId("dialog-error"), "");
  setText(byId("dialog-submit"), button);
  byId("dialog-fields").replaceChildren(
    ...fields.map(({ label, options, ...attributes }) =>
      el(
        "label",
        {},
        label,
        el("input", { autocomplete: "off", list: options && "choices", ...attributes }),
        options && el("datalist", { id: "choices" }, ...options.map((value) => el("option", { value }))),
      ),
    ),
  );
  byId("dialog-cancel").onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const filled = [...form.querySelectorAll("input")].filter((input) => input.value.trim());
    const values = filled.map((input) => [input.name, input.type === "number" ? +input.value : input.value.trim()]);
    byId("dialog-submit").disabled = true;
    try {
      await submit(Object.fromEntries(values));
      dialog.close("taken");
    } catch (error) {
      setText(byId("dialog-error"), error.message);
    }
    byId("dialog-submit").disabled = false;
  };
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "taken")));
}
