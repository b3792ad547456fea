// Elements are made only here, and strings become only text nodes, so a program's text is never markup.

/** @typedef {Node | string | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

/** What the terminal output escapes too, but for tabs and line breaks. Some of it would reorder the text around it. */
const CONTROLS = /(?![\t\n\r])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** @param {string} text */
function printable(text) {
  return text.replace(CONTROLS, (control) => `\\u{${control.charCodeAt(0).toString(16)}}`);
}

/**
 * Makes an element.
 * @param {string} selector A tag and its classes: `span.note.dim`.
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  append(element, children);
  return element;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  append(element, children);
}

/**
 * Gives an element a text. If it has that already, a selection in it stays.
 * @param {Element} element
 * @param {string} text
 */
export function write(element, text = "") {
  const shown = printable(text);
  if (element.textContent !== shown) element.textContent = shown;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
function append(element, children) {
  for (const child of children) {
    if (Array.isArray(child)) append(element, child);
    else if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
}

/**
 * Sets attributes, and style properties whose names start with `--`. An undefined value removes an attribute.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, string | number | boolean | undefined>} values
 */
export function set(element, values) {
  for (const [name, value] of Object.entries(values)) {
    if (value === undefined) element.removeAttribute(name);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, printable(String(value)));
  }
  return element;
}

/**
 * Wraps every second piece of a text that was split at some marks.
 * @param {string} selector
 * @param {string[]} pieces
 */
export function wrapOdd(selector, pieces) {
  return pieces.map((piece, index) => (index % 2 ? h(selector, piece) : piece));
}

/**
 * @param {Child} label
 * @param {() => void} action
 */
export function button(label, action) {
  const element = h("button", label);
  element.addEventListener("click", action);
  return element;
}

/**
 * @param {ParentNode} root
 * @param {string} selector
 */
export function all(root, selector) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/**
 * The innermost element of some sort at which an event happened.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function targetOf(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}
