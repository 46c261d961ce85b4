// Sorts a table by any column, and filters its rows by words.
function setUpTable(box) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows];
  const headings = [...box.querySelectorAll("th")];
  const collator = new Intl.Collator("en", { numeric: true });
  const plain = (text) => text.toLowerCase().replace(/(\d),(?=\d)/g, "$1"); // 1,500 is 1500

  function sortBy(heading) {
    const isNumber = heading.classList.contains("number");
    const order = heading.getAttribute("aria-sort");
    const descends = order ? order === "ascending" : isNumber;
    const compare = (a, b) =>
      isNumber ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);
    const column = heading.cellIndex;
    rows.sort((a, b) => compare(a.cells[column], b.cells[column]) * (descends ? -1 : 1));
    body.append(...rows);
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  }

  function filterBy(query) {
    const words = plain(query).split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => plain(cell.textContent)).join(" ");
      row.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    box.querySelector("output").textContent = query ? `${shown} of ${rows.length} rows` : "";
  }

  for (const heading of headings) heading.addEventListener("click", () => sortBy(heading));
  for (const input of box.querySelectorAll("input")) {
    input.addEventListener("input", () => filterBy(input.value));
    onceRestored(() => filterBy(input.value));
  }
}
