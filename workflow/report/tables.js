// Tables: rounded for reading, while sorting and filtering use the exact values.
const collator = new Intl.Collator("en", { numeric: true });
const [ROWS_AT_FIRST, PRINTED_ROWS, PRINTED_LETTERS] = [100, 60, 118];
// Columns that hold the user's labels, which are neither rounded nor linked.
const LABELS = /^((main_)?(sample|batch|panel|cluster)|donor|condition|marker|group|key|seed)$/;
const printers = new Map();

const isNumeric = (table, column) =>
  ((table.numeric ??= {})[column] ??= !LABELS.test(table.columns[column]) &&
    table.rows.every((row) => row[column] === "" || (!Number.isNaN(asNumber(row[column])) && !/^0\d/.test(row[column]))));
const cellOf = (table, row, name) => row[table.columns.indexOf(name)];
const cardOfRow = (table, row) => cardOf(cellOf(table, row, "level"), cellOf(table, row, "population"));
const passes = (table, text) => table.fdr !== null && asNumber(text ?? "") <= table.fdr;

function cellText(table, row, column) {
  const [name, text] = [table.columns[column], row[column]];
  if (!isNumeric(table, column)) return name === "level" ? (LEVELS[text] ?? text) : text;
  const number = asNumber(text);
  const short = rounded(number, /^(p|fdr)(_|$)/.test(name) ? 2 : 3);
  // 0.0504 must not read as 0.05.
  return Number(short) === table.fdr && name.startsWith("fdr") ? text : short;
}

function tableCell(table, row, column) {
  const [name, text] = [table.columns[column], cellText(table, row, column)];
  if (isNumeric(table, column)) {
    const isCalled = name.startsWith("fdr") && passes(table, row[column]);
    return make("td", { className: `number${isCalled ? " called" : ""}`, title: row[column] }, text);
  }
  const isOwnName = name === "name" && table.columns.includes("level");
  const card = isOwnName ? cardOfRow(table, row) : cardOf(name.replace("main_", ""), text);
  return make("td", { className: text.length > 16 ? "long" : "" }, ...(card ? [cardLink(card, text)] : isOwnName || LABELS.test(name) ? [text] : linked(text)));
}

const bodyOf = (table, rows, shown) =>
  make("tbody", {}, ...rows.map((row) => make("tr", {}, ...shown.map((column) => tableCell(table, row, column)))));
const headerOf = (table, column, content = table.headings[column]) =>
  make("th", { scope: "col", className: isNumeric(table, column) ? "number" : "", title: table.columns[column] }, content);

// Paper cannot scroll: a wide table is printed in parts, each with the columns that name a row.
function printedTable(table, rows, shown) {
  const kept = rows.filter((row, at) => at < PRINTED_ROWS || passes(table, cellOf(table, row, "fdr")));
  const width = (column) => 2 + Math.min(26, Math.max(
    ...table.headings[column].split(" ").map((word) => word.length), ...kept.map((row) => cellText(table, row, column).length)));
  const names = shown.filter((column, at) => at === 0 || ["marker", "contrast"].includes(table.columns[column]));
  const parts = [[...names]];
  for (const column of shown.filter((one) => !names.includes(one))) {
    if (sum([...parts.at(-1), column].map(width)) > PRINTED_LETTERS) parts.push([...names]);
    parts.at(-1).push(column);
  }
  return [
    ...parts.map((part) => make("table", {},
      make("thead", {}, make("tr", {}, ...part.map((column) => headerOf(table, column)))), bodyOf(table, kept, part))),
    kept.length < table.total ? make("p", { className: "small" }, `${kept.length} of ${counted(table.total, "row")} are printed.`) : "",
  ];
}

function showTable(box, table) {
  const isNeeded = (name, column) =>
    !(name === "population" && table.columns.includes("name")) &&
    !(name === "contrast" && table.headings.some((text) => text.startsWith("Donors in ")) && new Set(table.rows.map((row) => row[column])).size === 1) &&
    table.rows.some((row) => row[column] !== "" && !(name === "imputed" && row[column] === "False"));
  const shown = [...table.columns.keys()].filter((column) => !table.rows.length || isNeeded(table.columns[column], column));
  const placeholder = table.columns.includes("fdr") ? "Filter, such as: CD14 fdr<0.05" : "Filter: text, or column<0.05";
  const filter = make("input", { type: "search", placeholder, ariaLabel: "Filter rows", autocomplete: "off", size: 30 });
  const [count, more] = [make("output", { className: "small" }), make("button", { type: "button" }, "Show all rows")];
  const element = make("table", {}, make("thead", {}, make("tr")), make("tbody"));
  const paper = make("div", { className: "paper" });
  let [order, most, matching] = [[...table.rows.keys()], ROWS_AT_FIRST, []];

  function update() {
    let [tests, fault] = [[], ""];
    try {
      if (filter.value.trim()) tests = rowTests(table, filter.value);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      fault = `${error.message} Nothing is filtered.`;
    }
    matching = order.filter((row) => tests.every((test) => test(row))).map((row) => table.rows[row]);
    const all = counted(table.rows.length, "row");
    const cut = table.rows.length < table.total ? ` The page holds only the first of ${table.total.toLocaleString("en")}.` : "";
    count.value = fault || (!tests.length ? `${all}.` : matching.length ? `${matching.length} of ${all}.` : `None of the ${all} matches this filter.`) + cut;
    filter.ariaInvalid = Boolean(fault);
    element.tBodies[0].replaceWith(bodyOf(table, matching.slice(0, most), shown));
    more.hidden = matching.length <= most;
  }

  function sortBy(column, header) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = isNumeric(table, column) ? (a, b) => asNumber(a) - asNumber(b) : collator.compare;
    const text = (row) => table.rows[row][column];
    // Blanks go last in either direction.
    order.sort((a, b) => (text(a) === "") - (text(b) === "") || sign * compare(text(a), text(b)));
    update();
  }

  element.tHead.rows[0].append(...shown.map((column) => {
    const header = headerOf(table, column, make("button", { type: "button" }, table.headings[column]));
    header.onclick = () => sortBy(column, header);
    return header;
  }));
  filter.oninput = update;
  more.onclick = () => { most = Infinity; update(); };
  const controls = make("div", { className: "controls", hidden: table.total < 2 }, filter, count);
  box.replaceChildren(make("div", { className: "screen" }, controls, make("div", { className: "scroll", tabIndex: 0 }, element), more), paper);
  printers.set(box, () => paper.replaceChildren(
    filter.value.trim() ? make("p", { className: "small" }, `Filter: ${filter.value}`) : "", ...printedTable(table, matching, shown)));
  update();
  return box;
}
