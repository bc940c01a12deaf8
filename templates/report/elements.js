// Every element is built from nodes, never from markup, so that users' text stays text.

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Not spread into one call, since a list can be longer than a call's arguments may be. */
function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

function button(className, text, onclick) {
  return Object.assign(element("button", className, text), { type: "button", onclick });
}

function badge([text, tone], className = "") {
  return element("span", `badge ${tone} ${className}`, text);
}

/** A condition in pieces, so that a line breaks between its tests and not within one. */
function clauses(condition) {
  const pieces = condition.split(/(?<=,) /).map((text) => element("span", "clause", text));
  return pieces.flatMap((piece, at) => (at ? [" ", piece] : piece));
}

/** Make the buttons choose between things, and give a function that chooses by position. */
function tabs(buttons, show) {
  const choose = (chosen) => {
    buttons.forEach((each, at) => each.setAttribute("aria-pressed", at === chosen));
    show(chosen);
  };
  buttons.forEach((each, at) => (each.onclick = () => choose(at)));
  return choose;
}
