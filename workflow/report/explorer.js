// The interactive UMAP. report/explorer.py packs its data; code 0 is a missing value.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("cells").textContent);
const [canvas, legend, tip, chooser, values] = ["umap", "legend", "tip", "colour-by", "values"].map(byId);
const variables = [...data.columns, ...data.markers];
const FULL_VIEW = { x: 0.5, y: 0.5, zoom: 0.94 };
const HOVER_REACH = 0.012;

const unpack = (text, Type = Uint8Array) =>
  new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const codesOf = (variable) =>
  (variable.unpacked ??= unpack(variable.codes, variable.categories ? Uint16Array : Uint8Array));
const rounded = (number) => String(Number(number.toPrecision(3)));

const positions = unpack(data.positions, Uint16Array);
let view = { ...FULL_VIEW };
let variable, codes, measured, palette, order, singled;

// A cell's place on the canvas, from 0 to 1.
const xOf = (cell) => 0.5 + (positions[2 * cell] / 0xffff - view.x) * view.zoom;
const yOf = (cell) => 0.5 - (positions[2 * cell + 1] / 0xffff - view.y) * view.zoom;
const isImputed = (cell) => measured?.[cell] === 0;

function draw() {
  const side = (canvas.width = canvas.height = Math.round(canvas.clientWidth * devicePixelRatio));
  const context = canvas.getContext("2d");
  const size = Math.min(0.012, Math.max(0.003, (0.55 / Math.sqrt(data.cells)) * Math.sqrt(view.zoom))) * side;
  const isFaded = (cell) => codes[cell] === 0 || (singled && codes[cell] !== singled);
  const paint = (cell) => context.fillRect(xOf(cell) * side - size / 2, yOf(cell) * side - size / 2, size, size);
  // On white, the middle of a diverging scale would vanish.
  context.fillStyle = variable.scale === "diverging" ? "#E6E6E6" : "#FFFFFF";
  context.fillRect(0, 0, side, side);
  context.fillStyle = data.missing;
  order.filter(isFaded).forEach(paint);
  for (const cell of order.filter((cell) => !isFaded(cell))) {
    context.fillStyle = palette[codes[cell] - 1];
    paint(cell);
  }
}

function swatch(colour) {
  return make("i", { style: `background: ${colour}` });
}

function showLegend() {
  if (variable.categories) {
    legend.replaceChildren(...variable.categories.map((name, index) => {
      const button = make("button", { type: "button", textContent: name, ariaPressed: "false" });
      button.prepend(swatch(palette[index]));
      button.onclick = () => {
        singled = singled === index + 1 ? 0 : index + 1;
        legend.querySelectorAll("button").forEach((each, at) => (each.ariaPressed = singled === at + 1));
        draw();
      };
      return button;
    }));
  } else {
    const [low, high] = variable.range.map((end) => make("div", { textContent: rounded(end) }));
    const bar = make("div", { className: "bar", style: `background: linear-gradient(to top, ${palette})` });
    legend.replaceChildren(high, bar, low);
  }
  if (codes.includes(0)) {
    legend.append(make("p", { textContent: measured ? "not measured" : "no value" }));
    legend.lastChild.prepend(swatch(data.missing));
  }
}

function showImputed() {
  const note = byId("imputed");
  note.hidden = !variable.imputed || values.value !== "all";
  if (note.hidden) return;
  const share = measured.filter((code) => code === 0).length / data.cells;
  const reliability = variable.reliability === null ? "unknown" : `r = ${variable.reliability.toFixed(2)}`;
  note.textContent = `${variable.name} is imputed in ${Math.round(100 * share)}% of these cells. Reliability on held-out cells: ${reliability}.`;
}

function choose() {
  variable = variables[chooser.value];
  measured = variable.measured && unpack(variable.measured);
  values.disabled = !measured;
  codes = codesOf(variable);
  if (measured && values.value === "measured") codes = measured;
  if (measured && values.value === "corrected") codes = codes.map((code, cell) => (isImputed(cell) ? 0 : code));
  palette = variable.colours ?? data.scales[variable.scale];
  singled = 0;
  order = [...codes.keys()];
  // The strongest scores go on top, since they are often those of a few cells.
  if (variable.scale === "diverging") order.sort((a, b) => Math.abs(codes[a] - 128) - Math.abs(codes[b] - 128));
  showLegend();
  showImputed();
  draw();
}

function valueText(shown, code) {
  if (code === 0) return "none";
  if (shown.categories) return shown.categories[code - 1];
  const [low, high] = shown.range;
  return (code === 1 ? "≤ " : code === 255 ? "≥ " : "") + rounded(low + ((code - 1) / 254) * (high - low));
}

function hover(event) {
  const [x, y] = [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
  const distance = (cell) => Math.hypot(xOf(cell) - x, yOf(cell) - y);
  const cell = order.reduce((best, other) => (distance(other) < distance(best) ? other : best));
  tip.hidden = distance(cell) > HOVER_REACH;
  const mark = isImputed(cell) && codes[cell] ? " (imputed)" : "";
  const others = data.columns.filter((column) => column !== variable && ["sample", "cluster", "cell_type"].includes(column.name));
  tip.textContent = [
    `${variable.name}: ${valueText(variable, codes[cell])}${mark}`,
    ...others.map((column) => `${column.name}: ${valueText(column, codesOf(column)[cell])}`),
  ].join("\n");
  Object.assign(tip.style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 14}px` });
}

function zoom(event, factor) {
  event.preventDefault();
  const next = Math.min(200, Math.max(FULL_VIEW.zoom, view.zoom * factor));
  const shift = 1 / view.zoom - 1 / next;
  view.x += (event.offsetX / canvas.clientWidth - 0.5) * shift;
  view.y -= (event.offsetY / canvas.clientHeight - 0.5) * shift;
  view.zoom = next;
  draw();
}

for (const [label, members] of [["Clusters, covariates and scores", data.columns], ["Markers", data.markers]]) {
  const group = chooser.appendChild(make("optgroup", { label }));
  for (const member of members) {
    group.append(new Option(member.name + (member.imputed ? " (partly imputed)" : ""), variables.indexOf(member)));
  }
}
chooser.onchange = values.onchange = choose;
canvas.onpointermove = (event) => {
  if (!event.buttons) return hover(event);
  view.x -= event.movementX / canvas.clientWidth / view.zoom;
  view.y += event.movementY / canvas.clientHeight / view.zoom;
  draw();
};
canvas.onpointerleave = () => (tip.hidden = true);
canvas.ondblclick = (event) => zoom(event, 2);
// Without Ctrl, the wheel is left to scroll the page.
canvas.onwheel = (event) => { if (event.ctrlKey) zoom(event, Math.exp(-event.deltaY / 200)); };
byId("reset").onclick = () => { view = { ...FULL_VIEW }; draw(); };
addEventListener("resize", draw);
choose();
