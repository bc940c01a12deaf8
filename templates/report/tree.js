const FIRST_LINES = 80;
const DEEPEST_INDENT = 16;
const BATCH = 100;

/** One tree, as a flat list of lines of which only the unfolded ones are in the document. */
class Outline {
  constructor(box, { lines, other, headings }) {
    Object.assign(this, { box, lines, other, headings, lit: [], found: null });
    this.list = box.querySelector(".lines");
    this.byNode = new Map(lines.map((line) => [line.node, line]));
    const above = [];
    for (const line of lines) {
      above[line.depth] = Object.assign(line, { parent: above[line.depth - 1], children: [] });
      line.parent?.children.push(line);
    }
    for (const line of lines.toReversed()) {
      line.leaves = line.children.reduce((sum, child) => sum + child.leaves, 0) || 1;
    }
    this.unfoldTop();
    this.draw();
  }

  /** As much as is easily read: the upper levels, and the first level of what was pruned. */
  unfoldTop() {
    const splits = this.lines.filter((line) => !line.answer && !line.pruned);
    let room = FIRST_LINES;
    for (const line of splits.sort((a, b) => a.depth - b.depth)) {
      line.open = (!line.parent || line.parent.open) && line.children.length <= room;
      if (line.open) room -= line.children.length;
    }
  }

  unfoldAll(open) {
    for (const line of this.lines) line.open = open;
    this.draw();
  }

  /** Light the path to a leaf, or none. */
  light(node) {
    for (const line of this.lit) line.element?.classList.remove("lit");
    this.lit = this.unfoldTo(node);
    for (const line of this.lit) line.element.classList.add("lit");
    this.scrollTo(this.lit[0]);
  }

  /** Mark a node's line, and give its element. */
  find(node) {
    this.found?.element?.classList.remove("found");
    [this.found] = this.unfoldTo(node);
    this.found.element.classList.add("found");
    return this.found.element;
  }

  /** Gives the lines from the node up to the root. */
  unfoldTo(node) {
    const path = [];
    for (let line = this.byNode.get(node); line; line = line.parent) path.push(line);
    const folded = path.slice(1).filter((line) => !line.open);
    for (const line of folded) line.open = true;
    if (folded.length) this.draw();
    return path;
  }

  /** Only the list moves, so that the form stays under the hand. */
  scrollTo(line) {
    if (!line) return;
    const { scrollX, scrollY } = window;
    line.element.scrollIntoView({ block: "nearest" });
    window.scrollTo(scrollX, scrollY);
  }

  draw() {
    const shown = this.lines.filter((line) => {
      line.shown = !line.parent || (line.parent.shown && line.parent.open);
      return line.shown;
    });
    const batches = [];
    for (let start = 0; start < shown.length; start += BATCH) {
      const lines = shown.slice(start, start + BATCH).map((line) => this.elementOf(line));
      batches.push(element("div", shown.length > 10 * BATCH ? "batch" : "", ...lines));
      batches.at(-1).style.setProperty("--lines", lines.length);
    }
    const top = this.list.scrollTop;
    fill(this.list, batches).scrollTop = top;
  }

  elementOf(line) {
    line.element ??= this.build(line);
    if (line.fold) {
      line.fold.setAttribute("aria-expanded", !!line.open);
      line.size.hidden = !!line.open;
    }
    return line.element;
  }

  build(line) {
    const branch = element("span", "branch");
    branch.style.setProperty("--depth", Math.min(line.depth, DEEPEST_INDENT));
    const add = (...parts) => parts.forEach((part) => branch.append(part, " "));
    if (line.depth > DEEPEST_INDENT) add(element("span", "quiet", `(${line.depth})`));
    add(element("span", "lead", line.lead), element("span", "test", line.condition ?? ""));
    const answer = (word, made) => element("span", "clause", element("span", "word", word), made);
    if (line.answer) add(answer("→ ", badge(line.answer, "own")));
    if (line.id) add(Object.assign(element("a", "link apart", line.id), { href: `#${line.id}` }));
    if (line.override) add(element("span", "quiet apart", `override: ${line.override}`));
    if (line.becomes) add(answer(`\u00a0${this.other} `, badge(line.becomes)));
    if (!line.answer) {
      line.fold = button("fold", "", () => {
        line.open = !line.open;
        this.draw();
        line.fold.focus({ preventScroll: true });
      });
      line.fold.ariaLabel = `Fold or unfold: ${line.lead} ${line.condition ?? ""}`;
      line.size = element("span", "quiet apart", `… ${count(line.leaves)} answers`);
      add(line.size);
      branch.prepend(line.fold);
    }
    return element(
      "div",
      line.pruned ? "line pruned" : "line",
      branch,
      element("span", "mix-cell", mixBar(line.mix)),
      ...this.headings.map((_, at) => element("span", "figure", line.figures?.[at] ?? "")),
    );
  }
}

function mixBar(mix) {
  if (!mix) return "";
  const parts = mix.map(([tone, share]) => {
    const part = element("span", tone);
    part.style.width = `${100 * share}%`;
    return part;
  });
  return element("span", "mix", ...parts);
}
