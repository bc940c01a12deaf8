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

/** Make the buttons choose between things, and give a function that chooses by position. */
function tabs(buttons, show) {
  const choose = (chosen) => {
    buttons.forEach((each, at) => each.setAttribute("aria-pressed", at === chosen));
    show(chosen);
  };
  buttons.forEach((each, at) => (each.onclick = () => choose(at)));
  return choose;
}

// Quoted text comes first, so that nothing inside it is taken for a keyword or a bracket.
const SQL_PIECES = /('[^']*'|"[^"]*"| OR (?:\w+|"[^"]*") IS NULL\b|\b(?:AND|OR) |[()])/;

/** A condition that wraps between its clauses, with the guards for missing values set back. */
function condition(text) {
  const clauses = [element("span", "clause")];
  let brackets = 0;
  for (const piece of text.split(SQL_PIECES)) {
    brackets += (piece === "(") - (piece === ")");
    const joint = piece === "AND " || piece === "OR ";
    if (joint && !brackets && clauses.at(-1).textContent) clauses.push(element("span", "clause"));
    const style = joint ? "lead" : piece.startsWith(" OR ") ? "aside" : "";
    clauses.at(-1).append(style ? element("span", style, piece) : piece);
  }
  return element("code", "", ...clauses);
}
