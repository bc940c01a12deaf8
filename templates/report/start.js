const data = JSON.parse(byId("data").textContent);
const boxes = document.querySelectorAll(".view");
const outlines = data.views.map((view, at) => new Outline(boxes[at], view));
const ruleAt = new Map(data.rules.map((rule) => [rule.node, rule]));
let outline;

const chooseView = tabs([...document.querySelectorAll("#views button")], (chosen) => {
  outline = outlines[chosen];
  for (const each of outlines) each.box.hidden = each !== outline;
});
byId("expand").onclick = () => outline.unfoldAll(true);
byId("collapse").onclick = () => outline.unfoldAll(false);

const table = new RuleTable(data.rules, (node) => {
  chooseView(0);
  byId("tree").scrollIntoView();
  outline.find(node);
});
const readRow = rowForm(data.fields, tryRow);

function tryRow() {
  const result = byId("result");
  try {
    const row = readRow();
    const [line, laid] = outlines.map((each, at) => each.light(emitted.routers[at](row)));
    const earlier = outlines[1]?.other === "now" ? laid.answer : undefined;
    table.light(line.node);
    fill(result, describeAnswer(row, line, ruleAt.get(line.node), earlier)).className = "";
  } catch (error) {
    for (const each of [...outlines, table]) each.light(undefined);
    fill(result, [error.message]).className = "refused";
  }
}

chooseView(outlines.length - 1);
tryRow();
// A large tree opens at its top, wherever the first row has gone.
outline.list.scrollTop = 0;
showCode(data.listings);
for (const code of document.querySelectorAll(".listed code")) {
  if (/ (AND|OR) /.test(code.textContent)) code.replaceWith(condition(code.textContent));
}
