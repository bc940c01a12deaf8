// Laying out more makes the page slow. Copy and Download always take the whole file.
const MOST_CODE_LINES = 1000;

function showCode(listings) {
  let current;
  const buttons = listings.map(({ title }) => button("", title));
  fill(byId("languages"), buttons);
  const choose = tabs(buttons, (chosen) => {
    current = listings[chosen];
    const lines = current.code.trimEnd().split("\n");
    const rest = lines.length - MOST_CODE_LINES;
    byId("listing").textContent = lines.slice(0, MOST_CODE_LINES).join("\n");
    byId("listing").parentElement.hidden = !current.code;
    byId("code-rest").textContent =
      rest > 0 ? `And ${count(rest)} more lines, which Copy and Download include.` : "";
    Object.assign(byId("code-note"), { textContent: current.note, hidden: !current.note });
    byId("copy").disabled = byId("download").disabled = !current.code;
    byId("copy").textContent = "Copy";
  });
  choose(Math.max(listings.findIndex(({ code }) => code), 0));

  byId("copy").onclick = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(current.code);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Not allowed here: use Download";
    }
  };
  byId("download").onclick = () => {
    const href = URL.createObjectURL(new Blob([current.code], { type: "text/plain" }));
    Object.assign(element("a", ""), { href, download: current.file }).click();
    URL.revokeObjectURL(href);
  };
}
