/** Make links within the page move the focus, and Back return it. `reveal` gives a name's element. */
function followLinks(reveal) {
  addEventListener("click", ({ target }) => {
    // The entry that is being left is named after the link, which is where Back then leads.
    const link = target.closest("a[id][href^='#']");
    if (link) history.replaceState(null, "", `#${link.id}`);
  });
  const follow = () => {
    const target = reveal(location.hash.slice(1));
    if (!target) return;
    if (target.tabIndex < 0) target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: target.matches("section") ? "start" : "center" });
  };
  addEventListener("hashchange", follow);
  follow();
}
