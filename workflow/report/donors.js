// A point per donor or sample, as SVG. `plot` is a DonorPlot of report/contents.py.
function donorPlot(plot, label, width = 250, height = 170) {
  const isGrouped = !plot.x.length;
  // An interaction's group is named by two levels, which get a line each.
  const lines = isGrouped && plot.groups.every((name) => name.split(", ").length === 2) ? 2 : 1;
  const [left, right, top, bottom] = [46, width - 8, !isGrouped && plot.groups.length ? 20 : 8, height - 23 - 13 * lines];
  function scale(values, fromZero, start, end) {
    const [least, most] = values.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [fromZero ? 0 : Infinity, -Infinity]);
    const margin = 0.06 * (most - least) || 1;
    const [low, high] = [fromZero ? least : least - margin, most + margin];
    return Object.assign((value) => start + ((value - low) / (high - low)) * (end - start), { ticks: ticks(low, high) });
  }
  const y = scale(plot.y, plot.steps || plot.y_title.startsWith("%"), bottom, top);
  const x = isGrouped ? null : scale(plot.x, plot.steps, left, right);
  const slot = (right - left) / (plot.groups.length || 1);
  const centre = (group) => left + slot * (group + 0.5);
  const points = plot.y.map((value, at) => ({
    at, value, group: plot.group[at], y: y(value),
    x: isGrouped ? centre(plot.group[at]) + (((at * 0.618) % 1) - 0.5) * Math.min(36, slot / 2) : x(plot.x[at]),
  }));
  const text = (words, attributes) => drawn("text", { "text-anchor": "middle", ...attributes }, words);
  const line = (d, stroke, thickness = 1) => drawn("path", { d, stroke, "stroke-width": thickness, fill: "none" });
  const svg = drawn("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": label, "font-family": "Arial, sans-serif", "font-size": 11, fill: INK },
    line(`M${left} ${top}V${bottom}H${right}${y.ticks.map((tick) => `M${left} ${y(tick)}h-3`).join("")}`, INK, 0.8),
    ...y.ticks.map((tick) => text(rounded(tick), { x: left - 5, y: y(tick) + 4, "text-anchor": "end" })),
    text(shortened(plot.y_title, height / 5.5), { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }));
  const pairs = Map.groupBy(plot.pair.length ? points : [], (point) => plot.pair[point.at]);
  for (const own of pairs.values()) {
    svg.append(line(`M${own.sort((a, b) => a.x - b.x).map((point) => `${point.x} ${point.y}`).join("L")}`, "#B8C0C8", 0.7));
  }
  if (!plot.steps) {
    svg.append(...points.map(({ at, value, group, ...place }) =>
      drawn("circle", { cx: place.x, cy: place.y, r: points.length > 150 ? 1.8 : 3.2, fill: plot.colours[group] ?? ACCENT, "fill-opacity": 0.85 },
        drawn("title", {}, `${plot.names[at]}: ${rounded(value)}`))));
  }
  plot.groups.forEach((name, group) => {
    const own = points.filter((point) => point.group === group);
    if (isGrouped) {
      const reach = Math.min(22, slot / 3);
      if (own.length) svg.append(line(`M${centre(group) - reach} ${mean(own.map((point) => point.y))}h${2 * reach}`, INK, 1.8));
      const labels = [...(lines > 1 ? name.split(", ") : [name]), `n = ${own.length}`];
      svg.append(...labels.map((words, at) => text(shortened(words, Math.floor(slot / 5.6)), { x: centre(group), y: bottom + 15 + 13 * at })));
      return;
    }
    if (plot.steps) svg.append(line(`M${left} ${y(1)}${own.map((point) => `H${point.x}V${point.y}`).join("")}`, plot.colours[group], 1.6));
    svg.append(text(shortened(name, Math.floor(slot / 5.6)), { x: centre(group), y: 11, fill: plot.colours[group] }));
  });
  if (!isGrouped) {
    svg.append(...x.ticks.map((tick) => text(rounded(tick), { x: x(tick), y: bottom + 15 })));
    svg.append(text(shortened(plot.x_title, 36), { x: (left + right) / 2, y: bottom + 30 }));
  }
  return svg;
}

function svgLink(svg, name) {
  const link = make("a", { href: "#", className: "file" }, "SVG");
  link.onclick = (event) => {
    event.preventDefault();
    save(`${name}.svg`, new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }));
  };
  return link;
}

function showHit(box, hit) {
  const card = cardOf(hit.level, hit.population);
  const svg = donorPlot(hit.plot, `${hit.plot.y_title} per donor: ${hit.title}`, Math.max(hit.plot.x.length ? 250 : 210, 50 + 52 * hit.plot.groups.length));
  box.replaceChildren(
    make("h3", {}, ...(card ? [swatchOf(card), cardLink(card, hit.title)] : [hit.title])),
    make("p", {}, hit.text), make("div", { className: "plot" }, svg, svgLink(svg, hit.title)));
  return box;
}
