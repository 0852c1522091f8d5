// The drawn cells. report/explorer.py packs them; code 0 is a missing value, and 1 to 255 a range.
const { columns, markers } = data.explorer;
const everyCell = Array.from({ length: data.explorer.cells }, (_, cell) => cell);
const columnNamed = (name) => columns.find((column) => column.name === name);
const markerNamed = (name) => markers.find((marker) => marker.name === name);

const codesOf = (variable) =>
  (variable.unpacked ??= unpack(variable.codes, variable.categories ? Uint16Array : Uint8Array));
const measuredOf = (marker) => (marker.unpackedBefore ??= unpack(marker.measured));
const withoutImputed = (marker) =>
  (marker.unpackedOnly ??= codesOf(marker).map((code, cell) => measuredOf(marker)[cell] && code));
const valueOf = ({ range: [low, high] }, code) => low + ((code - 1) / 254) * (high - low);

// A layout gives each cell's x and y, from 0 to 1, or NaN where it has no place.
function mapLayout(packed) {
  const both = unpack(packed, Uint16Array);
  const [x, y] = [0, 1].map((axis) => Float32Array.from(everyCell, (cell) => both[2 * cell + axis] / 0xffff));
  return { x, y, cells: everyCell.slice(0, both.length / 2) };
}
const maps = { after: mapLayout(data.explorer.positions), before: mapLayout(data.explorer.uncorrected) };

function biaxialLayout(pair, valuesOf) {
  // Each cell takes a fixed place within its level, or the levels would show as stripes.
  const [x, y] = pair.map(valuesOf).map((codes, axis) =>
    Float32Array.from(codes, (code, cell) => (code ? (code - 1.5 + ((cell * [0.7549, 0.5698][axis]) % 1)) / 254 : NaN)));
  return { x, y, pair };
}

const scales = Object.fromEntries(Object.entries(data.explorer.scales).map(([kind, stops]) => {
  const channels = stops.map((stop) => [1, 3, 5].map((at) => parseInt(stop.slice(at, at + 2), 16)));
  return [kind, Array.from({ length: 255 }, (_, level) => {
    const place = (level / 254) * (stops.length - 1);
    const [below, above] = [channels[Math.floor(place)], channels[Math.ceil(place)]];
    return `rgb(${below.map((value, at) => Math.round(value + (above[at] - value) * (place % 1)))})`;
  })];
}));

// A colour for each of these cells, by how many lie near it.
function densityColours({ x, y }, cells) {
  const side = 64;
  const counts = new Float32Array((side + 4) ** 2);
  const bin = (cell) => Math.round(x[cell] * side + 1.5) * (side + 4) + Math.round(y[cell] * side + 1.5);
  for (const cell of cells) {
    for (const across of [-1, 0, 1]) for (const up of [-1, 0, 1]) counts[bin(cell) + across * (side + 4) + up] += 1;
  }
  const most = Math.sqrt(Math.max(...counts));
  return (cell) => scales.sequential[Math.round((254 * Math.sqrt(counts[bin(cell)])) / most)];
}
