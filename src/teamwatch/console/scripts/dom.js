// Describing elements, and bringing the page into line with a description. Text only ever goes in as text.

const SVG = "http://www.w3.org/2000/svg";
const UNSEEN = /(?![\n\t\u200d])[\p{Cc}\p{Cf}]/gu;

/** Control characters are shown, so that a name cannot reverse or hide the words around it. */
function printable(text) {
  return String(text).replace(UNSEEN, (one) => `\\u${one.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** Null if it fails, as storage does where a browser forbids it. */
function attempt(act) {
  try {
    return act();
  } catch {
    return null;
  }
}

function flatten(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

/** An element. `spec` is a tag and its classes, as in `p.faint`. */
function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const all = flatten([classes, attributes?.class]).join(" ");
  return { tag, attributes: { ...attributes, class: all || null }, children: flatten(children) };
}

/** Nodes are changed in place, so that focus, scrolling and a click in progress outlast a live update. */
function patch(parent, children) {
  children.forEach((child, index) => {
    let node = parent.childNodes[index];
    const key = child.tag ? `${child.tag}#${child.attributes.id ?? ""}` : "#text";
    if (node?.key !== key) {
      const later = child.attributes?.id && [...parent.childNodes].slice(index).find((one) => one.key === key);
      if (later) while (parent.childNodes[index] !== later) parent.childNodes[index].remove();
      node = later || parent.insertBefore(create(parent, child, key), node ?? null);
    }
    if (child.tag) {
      setAttributes(node, child.attributes);
      patch(node, child.children);
    } else if (node.data !== printable(child)) node.data = printable(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function create(parent, { tag }, key) {
  if (!tag) return Object.assign(document.createTextNode(""), { key });
  const isDrawn = tag === "svg" || parent.namespaceURI === SVG;
  return Object.assign(isDrawn ? document.createElementNS(SVG, tag) : document.createElement(tag), { key });
}

function setAttributes(node, attributes) {
  for (const name of Object.keys({ ...node.described, ...attributes })) {
    const value = attributes[name] ?? null;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value") {
      if (node.value !== String(value ?? "")) node.value = value ?? "";
    } else if (value === node.described?.[name]) continue;
    else if (value === null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.described = attributes;
}

function button(label, onclick, attributes) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

function section(id, title, controls, ...children) {
  const heading = h("div.heading", {}, h("h2", { id: `${id}-title` }, title), controls);
  return h("section.card", { id, "aria-labelledby": `${id}-title` }, heading, children);
}

/** `id` names it for a reader who scrolls it by keyboard. */
function table(id, headings, rows) {
  const head = h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading))));
  const frame = { id, tabindex: 0, role: "group", "aria-label": id.replace("-", " ") };
  return h("div.wide.scrolls", frame, h("table", {}, head, h("tbody", {}, rows)));
}

function cells(...contents) {
  return contents.map((content) => h("td", {}, content));
}

/** Previous and next, around words such as "2 of 5". */
function stepper(noun, words, at, count, go) {
  if (count < 2) return null;
  const step = (sign, by, name) =>
    button(sign, () => go((at + by + count) % count), { "aria-label": `${name} ${noun}` });
  return h("span.stepper", {}, step("‹", -1, "Previous"), h("span.faint", {}, words), step("›", 1, "Next"));
}
