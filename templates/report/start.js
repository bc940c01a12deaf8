const data = JSON.parse(byId("data").textContent);
const boxes = document.querySelectorAll(".view");
const outlines = data.views.map((view, at) => new Outline(boxes[at], view));
const table = new RuleTable(data.rules);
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
    fill(byId("result"), describeAnswer(row, rules, data)).className = "";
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

tryRow();
// A large tree opens at its top, wherever the first row has gone.
if (outline) outline.list.scrollTop = 0;
showCode(data.listings);
followLinks((name) => {
  const rule = name && data.rules.find(({ id }) => id === name);
  if (rule) return table.reveal(rule).querySelector(".link");
  const node = Number(/^node-(\d+)$/.exec(name)?.[1]);
  if (!outlines[0]?.byNode.has(node)) return name && byId(name);
  chooseView(0);
  return outline.find(node);
});
