const data = JSON.parse(byId("data").textContent);
const boxes = document.querySelectorAll(".view");
const outlines = data.views.map((view, at) => new Outline(boxes[at], view));
// A row lights a line in each table of a card, so a card is on one page.
const table = new RuleTable(data.rules, data.sum ? Infinity : 40);
const ruleAt = new Map(data.rules.map((rule) => [`${rule.router} ${rule.leaf}`, rule]));
let outline;

const chooseView = tabs([...document.querySelectorAll("#views button")], (chosen) => {
  outline = outlines[chosen];
  for (const each of outlines) each.box.hidden = each !== outline;
});
if (outlines.length) {
  chooseView(0);
  byId("expand").onclick = () => outline.unfoldAll(true);
  byId("collapse").onclick = () => outline.unfoldAll(false);
}

/** The lines that a row meets: one rule, or one of each table. An override stands alone. */
function rulesOf(row) {
  const met = emitted.routers.flatMap((route, at) => ruleAt.get(`${at} ${route(row)}`) ?? []);
  return met[0]?.override ? met.slice(0, 1) : met;
}

function tryRow() {
  let rules = [];
  try {
    const row = readRow();
    rules = rulesOf(row);
    const empty = data.fields.filter(({ name }) => row[name] === null).map(({ label }) => label);
    fill(byId("result"), describeAnswer(row, rules, empty, data)).className = "";
  } catch (error) {
    fill(byId("result"), [error.message]).className = "refused";
  }
  table.light(rules);
  outlines[0]?.light(rules[0]?.node);
  return rules;
}

const readRow = rowForm(data.fields, () => {
  const [rule, ...others] = tryRow();
  if (!rule || others.length) return;
  const row = table.reveal(rule);
  // Only beside the rules does the form stay in view while the page scrolls.
  if (getComputedStyle(byId("try")).position === "sticky") row.scrollIntoView({ block: "nearest" });
});

if (!data.fields.length) tryRow();
showCode(data.listings);
followLinks((name) => {
  const rule = name && data.rules.find(({ id }) => id === name);
  if (rule) return table.reveal(rule).querySelector(".link");
  const node = Number(/^node-(\d+)$/.exec(name)?.[1]);
  if (!outlines[0]?.byNode.has(node)) return name && byId(name);
  chooseView(0);
  return outline.find(node);
});
