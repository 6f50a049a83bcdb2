// A click on a heading sorts by it: numbers from the highest, and text from A. Another reverses.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const button of document.querySelectorAll("table.sortable th button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th");
    const body = heading.closest("table").tBodies[0];
    const isNumber = heading.classList.contains("number");
    const was = heading.getAttribute("aria-sort");
    const sign = (was ? was === "ascending" : isNumber) ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
    const rows = [...body.rows].map((row) => {
      const text = row.cells[heading.cellIndex].textContent.trim();
      const key = isNumber ? parseFloat(text.replaceAll(",", "")) : text;
      return { row, key, isBlank: isNumber ? Number.isNaN(key) : !text };
    });
    const compare = isNumber ? (a, b) => a - b : collator.compare;
    rows.sort((a, b) => a.isBlank - b.isBlank || sign * compare(a.key, b.key));
    body.append(...rows.map(({ row }) => row));
  });
}
