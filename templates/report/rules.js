const PAGE_RULES = 25;
const FIGURES_FROM = 4;

/** The rule table: sorted, filtered, and a page at a time. */
class RuleTable {
  constructor(rules, showInTree) {
    Object.assign(this, { rules, showInTree, column: 0, direction: 1, start: 0 });
    rules.forEach((rule, at) => {
      rule.number = at + 1;
      rule.text = [rule.id, rule.answer[0], ...rule.when, ...rule.notes].join(" ").toLowerCase();
      const figures = rule.figures.map(([, value]) => value);
      rule.keys = [rule.number, rule.id, rule.rank, rule.when[0], ...figures];
    });
    this.headings = [...byId("sorters").children];
    this.headings.forEach((heading, column) => (heading.onclick = () => this.sortBy(column)));
    byId("filter").oninput = () => this.select();
    byId("previous").onclick = () => this.turn(-PAGE_RULES);
    byId("next").onclick = () => this.turn(PAGE_RULES);
    addEventListener("beforeprint", () => this.drawRows(this.rules));
    addEventListener("afterprint", () => this.draw());
    this.select();
  }

  sortBy(column) {
    const first = column < FIGURES_FROM ? 1 : -1;
    this.direction = column === this.column ? -this.direction : first;
    this.column = column;
    this.select();
  }

  select() {
    const { column, direction } = this;
    const wanted = byId("filter").value.trim().toLowerCase();
    this.selected = this.rules.filter((rule) => rule.text.includes(wanted));
    // A rule without the figure goes last, whichever the direction.
    this.selected.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) =>
      a === null || b === null ? (a === null) - (b === null) : direction * ((a > b) - (a < b)),
    );
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    this.start = 0;
    this.draw();
  }

  turn(rules) {
    this.start += rules;
    this.draw();
    byId("rules").scrollIntoView();
  }

  /** Mark the rule at this node of the tree, or none. */
  light(node) {
    this.lit = node;
    this.draw();
  }

  draw() {
    const { start, selected } = this;
    const page = selected.slice(start, start + PAGE_RULES);
    this.drawRows(page);
    byId("range").textContent = page.length
      ? `${count(start + 1)} to ${count(start + page.length)} of ${count(selected.length)}`
      : "No rule matches.";
    byId("previous").disabled = start === 0;
    byId("next").disabled = start + PAGE_RULES >= selected.length;
    byId("previous").hidden = byId("next").hidden = selected.length <= PAGE_RULES;
  }

  drawRows(rules) {
    fill(document.querySelector("#rules tbody"), rules.map((rule) => this.row(rule)));
  }

  row(rule) {
    const link = button("link", rule.id, () => this.showInTree(rule.node));
    link.title = "Show in the tree";
    const alternatives = rule.when.map((text) => element("div", "alternative", condition(text)));
    const notes = rule.notes.map((note) => element("div", "quiet", note));
    return element(
      "tr",
      rule.node === this.lit ? "lit" : "",
      element("td", "number quiet", count(rule.number)),
      element("td", "", link),
      element("td", "", badge(rule.answer)),
      element("td", "", ...alternatives, ...notes),
      ...rule.figures.map(([text]) => element("td", "number", text || "–")),
    );
  }
}
