// Number() alone would read "0x10" as 16.
const NUMBER = /^([+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|Infinity)|NaN)$/;
// As the page itself writes numbers. Any other comma may be a decimal one, and is refused.
const THOUSANDS = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const DATE = /^\d{4}-\d\d-\d\d/;

/** Build the form, with every value missing, and give a function that reads it as a row. */
function rowForm(fields, onchange) {
  const controls = fields.map(({ choices, kind }) =>
    choices.length
      ? fill(element("select", ""), choices.map(([text]) => new Option(text)))
      : Object.assign(element("input", ""), {
          placeholder: "missing",
          title: kind === "date" ? "A date, such as 2024-01-05 or 2024-01-05 12:30" : kind,
        }),
  );
  const labels = fields.map(({ label }, at) =>
    element("label", "", element("span", "", label), controls[at]),
  );
  const form = fill(byId("row"), labels);
  form.oninput = onchange;
  form.onsubmit = (event) => event.preventDefault();
  const fillIn = (isExample) => {
    fields.forEach(({ choices, example }, at) => {
      if (choices.length) controls[at].selectedIndex = isExample ? 1 : 0;
      else controls[at].value = isExample ? example : "";
    });
    onchange();
  };
  byId("example").onclick = () => fillIn(true);
  byId("clear").onclick = () => fillIn(false);
  return () => {
    const faults = fields.map((field, at) => faultOf(field, controls[at].value.trim()));
    controls.forEach((control, at) => control.setAttribute("aria-invalid", Boolean(faults[at])));
    if (faults.some(Boolean)) throw new TypeError(faults.find(Boolean));
    return Object.fromEntries(fields.map((field, at) => [field.name, valueOf(field, controls[at])]));
  };
}

function faultOf({ choices, kind, label }, text) {
  if (choices.length || kind === "text" || text === "") return "";
  if (kind !== "date") {
    const isNumber = NUMBER.test(text) || THOUSANDS.test(text);
    return isNumber ? "" : `${label} must be a number such as 1,250.5, or empty.`;
  }
  const isDate = DATE.test(text) && !Number.isNaN(Date.parse(text.replace(" ", "T")));
  return isDate ? "" : `${label} must be a date such as 2024-01-05, or empty.`;
}

function valueOf({ choices, kind }, control) {
  if (choices.length) return choices[control.selectedIndex][1];
  const text = control.value.trim();
  return text === "" ? null : kind === "number" ? Number(text.replaceAll(",", "")) : text;
}
