// Filters each suite's scenarios by the words of their summary lines.
for (const section of document.querySelectorAll("section")) {
  const nav = section.querySelector("nav");
  const [search, onlyNotable] = nav.querySelectorAll("input");
  const scenarios = [...section.querySelectorAll(".scenario")].map((node) => ({
    node,
    text: node.firstElementChild.textContent.toLowerCase(),
  }));
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { node, text } of scenarios) {
      const wanted = !onlyNotable.checked || node.classList.contains("notable");
      node.hidden = !(wanted && words.every((word) => text.includes(word)));
      shown += !node.hidden;
    }
    nav.querySelector("output").value = `${shown} of ${scenarios.length}`;
  };
  nav.addEventListener("input", filter);
  nav.hidden = false;
  filter();
}
