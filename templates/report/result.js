const MOST_NAMED = 4;
const MOST_CONTRIBUTIONS = 8;

/** Four digits, or every digit before the point, as on the rest of the page. */
function figure(number) {
  const digits = Math.abs(number) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return (number + 0).toLocaleString("en-US", digits);
}

const points = (number) => `${figure(number)} ${number === 1 ? "point" : "points"}`;

function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * (share === 1 ? 1 : Math.min(share, 0.999))).toFixed(1)}%`;
}

/** A table of names and figures. A line may end with the size of its bar, from -1 to 1. */
function facts(className, lines) {
  const rows = lines.map(([name, text, size]) => {
    const cells = [element("th", "", name), element("td", "number", text)];
    if (size !== undefined) {
      const bar = element("div", size > 0 ? "move up" : "move down");
      bar.style.setProperty("--size", Math.abs(size));
      cells.splice(1, 0, element("td", "bar-cell", bar));
    }
    return element("tr", "", ...cells);
  });
  return element("table", className, ...rows);
}

/** The answer of the emitted code, as a badge. An amount is rounded as its rule's is. */
function answerBadge(answer, labels, rule) {
  if (answer === null) return ["no answer", "gap"];
  const label = labels.find(([each]) => each === answer);
  if (label) return label[1];
  if (typeof answer !== "number") return [String(answer), "plain"];
  return rule?.id ? rule.answer : [figure(answer), "plain"];
}

/** What the row gets, and why. `empty` has the labels of the boxes that were left so. */
function describeAnswer(row, [rule], empty, { labels, sum }) {
  const record = emitted.decide?.(row);
  const given = sum ? record.prediction : record;
  const answer = emitted.decide ? answerBadge(given, labels, rule) : rule?.answer;
  if (!answer) return ["Only a database can work out this answer."];
  const lines = [element("div", "", badge(answer))];
  if (typeof given === "number" && Number(answer[0].replaceAll(",", "")) !== given) {
    lines.push(element("div", "quiet", `Exactly ${given}`));
  }
  if (rule?.id) {
    const link = Object.assign(element("a", "link", rule.id), { href: `#${rule.id}` });
    lines.push(element("div", "quiet", "Rule ", link, ": ", ...clauses(rule.when)));
  }
  if (rule?.override) lines.push(element("div", "reason", `Override: ${rule.override}`));
  if (sum && rule?.override) lines.push(element("div", "", "Before the override:"));
  if (sum) lines.push(facts("figures", sumFigures(record, sum)));
  if (empty.length) {
    const more = empty.length > MOST_NAMED ? ` and ${empty.length - MOST_NAMED} more` : "";
    const names = empty.slice(0, MOST_NAMED).join(", ");
    lines.push(element("div", "empty", `Counted as missing: ${names}${more}.`));
  }
  const why = sum?.shap ? contributions(record, sum, answer[0]) : rule?.override ? [] : reasons(record, sum);
  return [lines, why].filter((parts) => parts.length).map((parts) => element("div", "", ...parts));
}

function sumFigures(record, { scores, cutoff, classes, shap }) {
  const shares = classes.map((label, at) => [label, record[`probability_${at}`]]);
  const lines = shares
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_NAMED)
    .map(([label, share]) => [`Probability of ${label}`, percent(share)]);
  // Contributions end with the score themselves.
  if (scores.length === 1 && !shap) lines.push(["Score", points(record.score_0)]);
  if (cutoff !== null && !shap) {
    const lead = record.score_0 - cutoff;
    const distance = lead ? `${points(Math.abs(lead))} ${lead > 0 ? "above" : "below"}` : "exactly on it";
    lines.push([`Against the cut-off, ${figure(cutoff)}`, distance]);
  }
  if (record.grade) lines.push(["Grade", record.grade]);
  return lines;
}

function reasons(record, sum) {
  const lines = [];
  for (let key = "reason_1"; sum?.reasons && record[key]; key = `reason_${lines.length + 1}`) {
    const code = record[`${key}_code`];
    const name = !code || record[key].includes(code) ? record[key] : `${code}: ${record[key]}`;
    const lost = record[`${key}_points`];
    const factor = sum.log_scale && `× ${Math.exp(lost * Math.abs(sum.log_scale)).toFixed(3)}`;
    lines.push([name, factor || points(lost)]);
  }
  if (!lines.length) return [];
  const note = element("div", "quiet", "Each is against the best line for its column.");
  return [element("strong", "", sum.reasons), facts("reasons", lines), note];
}

const bandsOf = (record, { columns }) => columns.map((_, at) => record[`band_${at}`]);

/** Of several scores, only that of the answer is explained, if it has one of its own. */
function contributions(record, { shap, scores }, answer) {
  const found = contributionsOf(shap, bandsOf(record, shap));
  const chosen = scores.includes(answer) ? [scores.indexOf(answer)] : [...shap.means.keys()];
  const tables = chosen.flatMap((at) => {
    const moves = shap.columns.map((name, column) => [name, found[column][at]]);
    moves.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    const rest = moves.length > MOST_CONTRIBUTIONS + 1 ? moves.splice(MOST_CONTRIBUTIONS) : [];
    if (rest.length) moves.push([`${rest.length} other columns`, rest.reduce((x, [, y]) => x + y, 0)]);
    const reach = Math.max(...moves.map(([, move]) => Math.abs(move))) || 1;
    const places = Math.min(Math.max(2 - Math.floor(Math.log10(reach)), 0), 20);
    const digits = { minimumFractionDigits: places, maximumFractionDigits: places };
    const text = (x, signDisplay) => x.toLocaleString("en-US", { ...digits, signDisplay });
    const lines = [
      ["Mean score in training", text(shap.means[at]), 0],
      ...moves.map(([name, move]) => [name, text(move, "exceptZero"), move / reach]),
      ["Score of this row", text(record[`score_${at}`]), 0],
    ];
    const title = `How the score${shap.means.length > 1 ? ` for ${scores[at]}` : ""} adds up`;
    return [element("strong", "", title), facts("contributions", lines)];
  });
  return [...tables, element("div", "quiet", shap.direction)];
}
