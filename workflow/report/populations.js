// The populations, and the links to their cards. Levels that hold the same cells share a card.
const LEVELS = { lineage: "lineage", cell_type: "cell type", cluster: "cluster" };
const eventsOf = (clusters) => data.samples.map((_, sample) => sum(clusters.map((one) => one.events[sample])));
const sampleEvents = eventsOf(data.clusters);
const sharesOf = (clusters, totals = sampleEvents) => eventsOf(clusters).map((events, at) => (100 * events) / totals[at]);
const typicalShare = (clusters) => mean(sharesOf(clusters).filter(Number.isFinite));
const cards = [];
const cardByKey = new Map();
const cardOf = (level, population) => cardByKey.get(`${level}:${population}`);

for (const cluster of data.clusters) {
  let card;
  for (const level of Object.keys(LEVELS)) {
    const clusters = data.clusters.filter((other) => other[level] === cluster[level]);
    const known = cardOf(level, cluster[level]);
    if (known) {
      card = known;
      continue;
    }
    const name = level === "cluster" ? (cluster.cluster_name ?? cluster.cluster) : cluster[level];
    if (card?.clusters.length !== clusters.length) {
      card = { name, clusters, parent: card, levels: [], number: cards.length };
      cards.push(card);
    }
    if (level === "cell_type") card.name = name;
    card.levels.push(level);
    cardByKey.set(`${level}:${cluster[level]}`, card);
  }
}

const cardLink = (card, text = card.name) => make("a", { href: `#population-${card.number}` }, text);

// Where no cell type could be named, the clusters take their place.
const mainLevel = data.clusters.some((one) => one.cell_type !== "unassigned") ? "cell_type" : "cluster";

// A cluster takes its cell type's colour. Lineages have none, or it would be taken for a type's.
function colourOf(card) {
  const column = columnNamed(mainLevel);
  return column.colours[column.categories.indexOf(card.clusters[0][mainLevel])] ?? FAINT;
}
const swatchOf = (card) => (card.levels.at(-1) === "lineage" ? "" : swatch(colourOf(card)));

function cellsOf(clusterNames) {
  const column = columnNamed("cluster");
  const [codes, isIn] = [codesOf(column), [false, ...column.categories.map((name) => clusterNames.includes(name))]];
  return everyCell.filter((cell) => isIn[codes[cell]]);
}

// Later entries win, so a name that a lineage shares with a cell type means the type.
const cardByName = new Map([
  ...data.clusters.flatMap(({ cluster, cluster_name }) =>
    [cluster_name, `${cluster_name} (cluster ${cluster})`, `cluster ${cluster}`].map((name) => [name, cardOf("cluster", cluster)])),
  ...data.clusters.flatMap(({ lineage }) => [lineage, `${lineage} as a whole`].map((name) => [name, cardOf("lineage", lineage)])),
  ...data.clusters.map(({ cell_type }) => [cell_type, cardOf("cell_type", cell_type)]),
].filter(([name]) => name?.length > 1 && /\p{L}/u.test(name)));
const literally = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
const anyName = [...cardByName.keys()].sort((a, b) => b.length - a.length).map(literally).join("|");
const NAMES = new RegExp(`(?<![\\p{L}\\d_-])(${anyName})(?![\\p{L}\\d_])`, "u");

// Text as nodes, in which each population's name is a link.
const linked = (text) => text.split(NAMES).map((part, at) => (at % 2 ? cardLink(cardByName.get(part), part) : part));
