// Number() alone would read "0x10" as 16.
const NUMBER = /^([+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|Infinity)|NaN)$/;

/** Build the form, and give a function that reads it as a row. */
function rowForm(fields, onchange) {
  const controls = fields.map(({ choices, kind, start }) =>
    choices.length
      ? fill(element("select", ""), choices.map(([text]) => new Option(text)))
      : Object.assign(element("input", ""), {
          value: start,
          placeholder: "missing",
          title: kind === "date" ? "A date, such as 2024-01-05 or 2024-01-05 12:30" : "A number",
        }),
  );
  const labels = fields.map(({ label }, at) =>
    element("label", "", element("code", "", label), controls[at]),
  );
  const form = fill(byId("row"), labels);
  form.oninput = onchange;
  form.onsubmit = (event) => event.preventDefault();
  return () =>
    Object.fromEntries(fields.map((field, at) => [field.name, valueOf(field, controls[at])]));
}

function valueOf({ choices, kind, label }, control) {
  if (choices.length) return choices[control.selectedIndex][1];
  const text = control.value.trim();
  if (text === "") return null;
  if (kind === "date") return text;
  if (NUMBER.test(text)) return Number(text);
  throw new TypeError(`${label} must be a number such as 1250.5, or empty.`);
}

/** An answer of the emitted code, spelt as the rules spell theirs. */
function answerText(answer) {
  if (answer === null) return "no answer";
  if (typeof answer === "string") return `'${answer.replaceAll("'", "''")}'`;
  return typeof answer === "boolean" ? String(answer).toUpperCase() : String(answer);
}

/** What the row gets. A gap has no `rule`; `earlier` is the earlier tree's answer, if known. */
function describeAnswer(row, line, rule, earlier) {
  const [written, tone] = line.answer;
  const text = emitted.decide ? answerText(emitted.decide(row)) : written;
  const facts = [rule && `Rule ${rule.id}`, line.override && `override: ${line.override}`];
  const was = earlier && earlier[0] !== written ? `was ${earlier[0]}` : "";
  return [
    element("div", "", badge([text, tone]), element("span", "quiet", was)),
    element("div", "quiet", facts.filter(Boolean).join(", ")),
  ];
}
