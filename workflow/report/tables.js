// Sorting and filtering of every table.
const collator = new Intl.Collator("en", { numeric: true });
const COMPARISON = /^(.+?)(<=|>=|<|>|=)(.+)$/;

// NaN unless the whole text is a number.
const asNumber = (text) => (text === "" ? NaN : Number(text.replace(/^(-?)inf$/, "$1Infinity")));

function sortBy(table, header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const entries = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, text, number: asNumber(text) };
  });
  const isNumeric = entries.every((entry) => entry.text === "" || !Number.isNaN(entry.number));
  const compare = (a, b) => (isNumeric ? a.number - b.number : collator.compare(a.text, b.text));
  // Blanks go last in either direction.
  entries.sort((a, b) => (a.text === "") - (b.text === "") || sign * compare(a, b));
  table.tBodies[0].append(...entries.map((entry) => entry.row));
}

// A word is looked for in the whole row, unless it compares a column, as `fdr<0.05` does.
function rowTest(word, columns) {
  const [, name, operator, wanted] = word.match(COMPARISON) ?? [];
  const column = columns.indexOf(name);
  if (column < 0) return (cells) => cells.some((text) => text.includes(word));
  return (cells) => {
    const difference = asNumber(cells[column]) - asNumber(wanted);
    const isEqual = difference === 0 || cells[column] === wanted;
    return operator.includes(isEqual ? "=" : difference < 0 ? "<" : difference > 0 ? ">" : "?");
  };
}

function filterBy(table, query) {
  const texts = (row) => [...row.cells].map((cell) => cell.textContent.toLowerCase());
  const words = query.toLowerCase().replace(/\s*([<>=]+)\s*/g, "$1").split(/\s+/);
  const tests = words.map((word) => rowTest(word, texts(table.tHead.rows[0])));
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) {
    const cells = texts(row);
    row.hidden = !tests.every((test) => test(cells));
  }
  return `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

for (const box of document.querySelectorAll(".table")) {
  const table = box.querySelector("table");
  for (const header of table.querySelectorAll("th")) {
    header.tabIndex = 0;
    header.onclick = () => sortBy(table, header);
    header.onkeydown = (event) => { if (event.key === "Enter") header.click(); };
  }
  if (table.tBodies[0].rows.length < 2) continue;
  const filter = Object.assign(document.createElement("input"), {
    type: "search",
    placeholder: "Filter: text, or column<0.05",
    ariaLabel: "Filter rows",
    size: 28,
  });
  const count = Object.assign(document.createElement("output"), { className: "small" });
  filter.oninput = () => (count.value = filterBy(table, filter.value));
  box.prepend(filter, count);
}
