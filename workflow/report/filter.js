// A table's filter: words, and comparisons such as `fdr<0.05`, `fdr < 5%` or `cluster 2`.
// NaN unless the whole text is a number.
const asNumber = (text) => (text.trim() === "" ? NaN : Number(text.replace(/^(-?)inf$/, "$1Infinity")));
const plain = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").replaceAll("−", "-").trim();

function comparison(table, cells, column, operator, wanted) {
  const isPercent = /^percent/.test(table.columns[column]);
  const typed = wanted.replace(/^(-?[1-9]\d{0,2}),(?=\d{3}\b)(.*)/, (_, head, tail) => head + tail.replaceAll(",", ""));
  const number = asNumber(typed.replace(",", ".").replace(/%$/, isPercent ? "" : "e-2"));
  if (Number.isNaN(number) && operator !== "=" && operator !== "!=") {
    throw new RangeError(wanted ? `"${wanted}" is not a number.` : `Type a number after ${operator}.`);
  }
  return (row) => {
    const difference = asNumber(cells[row][column]) - number;
    const isEqual = difference === 0 || cells[row][column] === wanted;
    if (operator === "!=") return !isEqual;
    return operator.includes(isEqual ? "=" : difference < 0 ? "<" : difference > 0 ? ">" : "?");
  };
}

// A word with a digit is a name, such as CD14, and no part of a longer one, such as CD141.
function wordTest(cells, word) {
  if (!/\d/.test(word)) return (row) => cells[row].some((text) => text.includes(word));
  if (cells.some((texts) => texts.includes(word))) return (row) => cells[row].includes(word);
  const whole = new RegExp(`(?<![a-z\\d.])${literally(word)}(?:dim|hi|high|lo|low)?(?![a-z\\d]|\\.\\d)`);
  return (row) => cells[row].some((text) => whole.test(text));
}

// One test per term, each of a row's number. A query that cannot be read throws a RangeError.
function rowTests(table, query) {
  const cells = (table.plain ??= table.rows.map((row) => row.map(plain)));
  const names = [table.columns, table.headings].flatMap((own) => own.map((name, column) => [plain(name), column]));
  if (!table.columns.includes("cluster") && table.columns.includes("main_cluster")) names.push(["cluster", table.columns.indexOf("main_cluster")]);
  names.sort(([a], [b]) => b.length - a.length);
  let rest = plain(query).replace(/≤|=</g, "<=").replace(/≥|=>/g, ">=").replaceAll("==", "=");
  rest = rest.replace(/ ?([<>!]=|[<>=]) ?/g, "$1").replace(/(\d) %(?! (in|of) )/g, "$1%").replace(/[,;] | and | & /g, " ");
  const tests = [];
  while (rest) {
    const [name, column] = names.find(([one]) => rest.startsWith(one) && /^([<>=]|!=| \S*\d)/.test(rest.slice(one.length))) ?? [];
    const [term, operator, wanted] = name ? rest.slice(name.length).match(/^([<>!]=|[<>=]| )(\S*)/) : [];
    const [word] = rest.split(" ", 1);
    const phrase = rest.match(/^cluster[ =](\d+)(?= |$)/);
    const isNamed = operator === " " && cells.some((texts) => texts[column] === wanted);
    if (phrase && table.columns.includes("population")) {
      // A cluster that is all of a cell type is tested under the type's name.
      const card = cardOf("cluster", phrase[1]);
      tests.push((row) => card && cardOfRow(table, table.rows[row]) === card);
      rest = rest.slice(phrase[0].length);
    } else if (name && (operator !== " " || isNamed)) {
      tests.push(comparison(table, cells, column, operator.trim() || "=", wanted));
      rest = rest.slice(name.length + term.length);
    } else if (/[<>=]/.test(word) && !cells.some((texts) => texts.some((text) => text.includes(word)))) {
      throw new RangeError(`No column is called "${word.split(/[<>=!]/)[0]}".`);
    } else {
      tests.push(wordTest(cells, phrase?.[0] ?? word));
      rest = rest.slice((phrase?.[0] ?? word).length);
    }
    rest = rest.trim();
  }
  return tests;
}
