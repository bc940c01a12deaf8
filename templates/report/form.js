// Number() alone would read "0x10" as 16.
const NUMBER = /^([+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|Infinity)|NaN)$/;
const ROUNDED = { maximumSignificantDigits: 6 };
const DATE = /^\d{4}-\d\d-\d\d/;

/** Build the form, and give a function that reads it as a row. */
function rowForm(fields, onchange) {
  const controls = fields.map(({ choices, kind, start }) =>
    choices.length
      ? fill(element("select", ""), choices.map(([text]) => new Option(text)))
      : Object.assign(element("input", ""), {
          value: start,
          placeholder: "missing",
          title: kind === "date" ? "A date, such as 2024-01-05 or 2024-01-05 12:30" : kind,
        }),
  );
  const labels = fields.map(({ label }, at) =>
    element("label", "", element("code", "", label), controls[at]),
  );
  const form = fill(byId("row"), labels);
  form.oninput = onchange;
  form.onsubmit = (event) => event.preventDefault();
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
    return NUMBER.test(text) ? "" : `${label} must be a number such as 1250.5, or empty.`;
  }
  const isDate = DATE.test(text) && !Number.isNaN(Date.parse(text.replace(" ", "T")));
  return isDate ? "" : `${label} must be a date such as 2024-01-05, or empty.`;
}

function valueOf({ choices, kind }, control) {
  if (choices.length) return choices[control.selectedIndex][1];
  const text = control.value.trim();
  return text === "" ? null : kind === "number" ? Number(text) : text;
}

/** The answer of the emitted code, as a badge. An amount is rounded as its rule's is. */
function answerBadge(answer, labels, rule) {
  if (answer === null) return ["no answer", "gap"];
  const label = labels.find(([each]) => each === answer);
  if (label) return label[1];
  if (typeof answer !== "number") return [String(answer), "plain"];
  return rule?.id ? rule.answer : [answer.toLocaleString("en-US", ROUNDED), "plain"];
}

/** What the row gets, and why: its one rule, or the total of its lines on a card. */
function describeAnswer(row, rules, { labels, base }) {
  const [rule] = rules;
  const given = emitted.decide?.(row);
  const answer = emitted.decide ? answerBadge(given, labels, rule) : rule?.answer;
  if (!answer) return ["Only a database can work out this answer."];
  const isRounded = typeof given === "number" && Number(answer[0].replaceAll(",", "")) !== given;
  const lines = isRounded ? [element("div", "quiet", `Exactly ${given}`)] : [];
  if (rule?.points) {
    const totals = base.map((start, at) => rules.reduce((sum, x) => sum + x.points[at], start));
    lines.push(element("div", "quiet", `${totals.map(count).join(", ")} points in total`));
  } else if (rule?.id) {
    const link = Object.assign(element("a", "link", rule.id), { href: `#${rule.id}` });
    lines.push(element("div", "quiet", "Rule ", link, ": ", ...clauses(rule.when)));
  }
  if (rule?.override) lines.push(element("div", "reason", `Override: ${rule.override}`));
  return [element("div", "", badge(answer)), ...lines];
}
