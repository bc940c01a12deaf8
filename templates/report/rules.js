const FIGURES_FROM = 3;

/** The rule table: sorted, filtered, and a page at a time. */
class RuleTable {
  constructor(rules, pageSize) {
    Object.assign(this, { rules, pageSize, column: 0, direction: 1, start: 0, lit: [] });
    rules.forEach((rule, at) => {
      const words = [rule.name, rule.answer[0], rule.when, rule.override, ...rule.notes];
      rule.text = words.join(" ").toLowerCase();
      rule.keys = [at, rule.rank, rule.when, ...rule.figures.map(([, value]) => value)];
    });
    this.headings = [...byId("sorters").children];
    this.headings.forEach((heading, column) => (heading.onclick = () => this.sortBy(column)));
    const titles = [...document.querySelectorAll(".groups th")];
    const groups = titles.flatMap((title) => Array(title.colSpan).fill(title.textContent));
    // On a narrow screen there are no columns, so each group of figures names itself.
    this.labels = groups.map((title, at) => ({
      group: title === groups[at - 1] ? "" : `${title}:`,
      unit: this.headings[FIGURES_FROM + at].textContent
        .replace(/^[A-Z][a-z]+$/, (word) => word.toLowerCase())
        .replace(/^% /, ""),
    }));
    this.labels.forEach(({ group }, at) => (this.headings[FIGURES_FROM + at].dataset.group = group));
    byId("filter").oninput = () => this.select();
    byId("previous").onclick = () => this.turn(-this.pageSize);
    byId("next").onclick = () => this.turn(this.pageSize);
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

  /** Mark these rules, and no others. */
  light(rules) {
    this.lit = rules;
    this.draw();
  }

  /** Turn to the rule's page, lifting a filter that hides it. Gives its row. */
  reveal(rule) {
    if (!this.selected.includes(rule)) {
      byId("filter").value = "";
      this.select();
    }
    const place = this.selected.indexOf(rule);
    this.start = place - (place % this.pageSize);
    this.draw();
    return rule.element;
  }

  draw() {
    const { start, selected } = this;
    const page = selected.slice(start, start + this.pageSize);
    this.drawRows(page);
    byId("range").textContent = page.length
      ? `${count(start + 1)} to ${count(start + page.length)} of ${count(selected.length)}`
      : "No rule matches.";
    byId("previous").disabled = start === 0;
    byId("next").disabled = start + this.pageSize >= selected.length;
    byId("previous").hidden = byId("next").hidden = selected.length <= this.pageSize;
    byId("range").hidden = page.length === this.rules.length;
  }

  drawRows(rules) {
    for (const rule of rules) {
      rule.element ??= this.row(rule);
      rule.element.classList.toggle("lit", this.lit.includes(rule));
    }
    fill(document.querySelector("#rule-table tbody"), rules.map((rule) => rule.element));
  }

  row(rule) {
    let name = element("span", "link", rule.name);
    if (rule.id && rule.node !== null) {
      const target = { id: rule.id, href: `#node-${rule.node}`, title: "Show in the tree" };
      name = Object.assign(element("a", "link", rule.id), target);
    }
    const reason = rule.override ? [element("div", "reason", `Override: ${rule.override}`)] : [];
    const notes = rule.notes.map((note) => element("div", "quiet", note));
    const figures = rule.figures.map(([text], at) => {
      const cell = element("td", "number", text || "–");
      Object.assign(cell.dataset, this.labels[at]);
      if (text === "1" && cell.dataset.unit === "rows") cell.dataset.unit = "row";
      cell.classList.toggle("blank", !text);
      return cell;
    });
    return element(
      "tr",
      "",
      element("td", "", name),
      element("td", "", badge(rule.answer)),
      element("td", "when", ...clauses(rule.when), ...reason, ...notes),
      ...figures,
    );
  }
}
