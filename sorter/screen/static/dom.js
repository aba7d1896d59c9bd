// Builds elements. A string only ever becomes a text node, so no name can turn into markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const each of Object.entries(value)) element.style.setProperty(...each);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("p.note.large", {title: "x"}, "text", child, [more])` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = build(document.createElement(tag || "div"), attributes, children);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((each) => each != null && each !== false));
  return element;
}

export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

/** Redraws only when `data` differs, so that a button is not replaced under a finger. */
export function redraw(element, data, draw) {
  const key = JSON.stringify(data ?? null);
  if (element.drawn !== key) fill(element, draw(data));
  element.drawn = key;
}
