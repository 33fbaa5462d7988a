// Clicking a header sorts the rows by that column, and clicking again reverses the order. Empty cells sort last.
for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      if (a.dataset.value) return direction * (a.dataset.value - b.dataset.value);
      return direction * a.textContent.localeCompare(b.textContent);
    });
    body.append(...rows);
  });
}
