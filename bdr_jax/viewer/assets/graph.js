// The dependency graph, from left to right: an arrow leads to what depends on its source.

const LINE_HEIGHT = 14;
const LEAST_SCALE = 0.75; // Below this the names are too small to read, so the graph scrolls.
const MOST_PLAIN_EDGES = 64;
// A drum, a bolt, a row and a point.
const GLYPHS = {
  database: "M-3 -2a3 1.4 0 0 0 6 0a3 1.4 0 0 0 -6 0v4a3 1.4 0 0 0 6 0v-4",
  cache: "M1.5 -4l-4 4h5l-4 4",
  queue: "M-3 -3v6M0 -3v6M3 -3v6",
  service: "M-1 0a1 1 0 0 0 2 0a1 1 0 0 0 -2 0",
};

const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: "12px system-ui, sans-serif" });
const boxWidth = (lines) => Math.max(...lines.map((line) => pen.measureText(line).width)) + 14;
const boxHeight = (lines) => lines.length * LINE_HEIGHT + 8;

const tip = (x, y, angle, style) =>
  svg("path", { class: `tip ${style}`, d: "M0 0l-7 -3.5v7z", transform: `translate(${x} ${y}) rotate(${angle})` });
const arrow = ([path, ...end], style, title) => [svg("path", { class: `edge ${style}`, d: path }, title), tip(...end, style)];
const bell = (x, y, isFresh) =>
  svg("path", { class: classes({ bell: true, stale: !isFresh }), d: `M${x} ${y - 6}l6 10h-12z` });
const ring = (x, y) => svg("circle", { class: "ring", cx: x, cy: y, r: 4 });
const badge = (x, y, name) => [
  svg("rect", { class: "badge", x: x - 6, y: y - 6, width: 12, height: 12, rx: 2 }),
  svg("path", { class: "glyph", d: GLYPHS[name], transform: `translate(${x} ${y})` }),
];
const pointer = (x, y) => svg("path", { class: "pointer", d: `M${x} ${y}l-8 -12h16z` });

// Those of the traced component are on top. The others are faint if they would bury the picture.
function documentedEdges(places, traced) {
  const styleOf = ([i, j]) => (j === traced ? "needs" : i === traced ? "serves" : cycleOf(i)?.includes(j) ? "loop" : "");
  const drawn = (style) =>
    episode.edges.filter((edge) => styleOf(edge) === style).map((edge) => arrow(places.documented(...edge), style));
  const isFaint = isLarge ? episode.edges.length > MOST_PLAIN_EDGES : traced !== null;
  return [svg("g", { class: classes({ faint: isFaint, behind: traced !== null }) }, drawn("")), ["loop", "serves", "needs"].map(drawn)];
}

function undocumentedEdge([i, j], places, frame) {
  const style = isFound(frame, [i, j]) ? "found" : "unseen";
  return arrow(places.undocumented(i, j), style, tooltip(`${names[j]} depends on ${names[i]}`));
}

function node({ x, y, width, height, lines }, c, frame, truth, { traced, neighbours, latest }) {
  const alarm = cellOf(frame, "alarm", c);
  const style = classes({
    box: true,
    neighbour: neighbours.includes(c),
    suspect: frame.plan[0] === c,
    degraded: truth && frame.truth.degraded.includes(c),
    site: truth && awakeSites(frame).includes(c),
    buried: truth && isAt(frame, c, "buried"),
    lifted: truth && isAt(frame, c, "lifted"),
  });
  const fuse = truth && fusesIn(frame).find((hit) => hit.seed.neglected_site === c);
  const isSeeded = truth && faultsIn(frame).some((fault) => fault.site === c && fault.seeded && fault.state !== "cured");
  const top = y - height / 2;
  const label = (line, i) =>
    svg("text", { x: x + width / 2, y: top + 4 + (i + 0.5) * LINE_HEIGHT, "text-anchor": "middle" }, line);
  return svg("g", { class: classes({ node: true, traced: c === traced }), "data-component": c },
    svg("rect", { class: style, x, y: top, width, height, rx: 5 }),
    lines.map(label),
    cycleOf(c) && ring(x + 1, top + 1),
    has("traits") && svg("g", {}, badge(x + 1, top + height, episode.component_classes[c]), tooltip(episode.component_classes[c])),
    fuse && flame(x + width - 1, top + height, tooltip(`due at ${fuse.due}: ${describe(fuse)}`)),
    isSeeded && sprout(x + width - 1, top + height),
    c === latest && pointer(x + width / 2, top - 1),
    alarm?.yes && bell(x + width - (isLarge ? 6 : 1), top - 1, alarm.fresh),
    lines.join("") !== names[c] && tooltip(names[c]),
  );
}

const halo = ({ x, y, width, height }) =>
  svg("rect", { class: "halo", x: x - 6, y: y - height / 2 - 6, width: width + 12, height: height + 12, rx: 10 });

// It scrolls the graph alone, since `scrollIntoView` would also move the page.
function bringIntoView(shape) {
  const [inner, outer] = [shape, byId("graph")].map((each) => each.getBoundingClientRect());
  const offset = (low, high) => (inner[low] < outer[low] || inner[high] > outer[high] ? (inner[low] + inner[high] - outer[low] - outer[high]) / 2 : 0);
  byId("graph").scrollBy(offset("left", "right"), offset("top", "bottom"));
}

// `traced` and `latest` are components, or null.
function drawGraph(frame, truth, traced, latest) {
  const room = byId("graph").clientWidth;
  const places = (isLarge ? inGrid : inLayers)(room);
  const { width, height } = places;
  const scale = Math.max(Math.min(room / width, 1), LEAST_SCALE);
  const neighbours = knownEdges(frame, truth).filter((edge) => edge.includes(traced)).flat();
  show("graph", svg("svg", { width: width * scale, height: height * scale, viewBox: `0 0 ${width} ${height}` },
    traced !== null && halo(places.boxes[traced]),
    places.heading,
    documentedEdges(places, traced),
    knownUndocumented(frame, truth).map((edge) => undocumentedEdge(edge, places, frame)),
    places.boxes.map((box, c) => node(box, c, frame, truth, { traced, neighbours, latest })),
  ));
  if (traced !== null) bringIntoView(byId("graph").querySelector(".halo"));
  showKey("graph-key", [
    ["leads to a dependant", stroke("edge"), tip(22, 7, 0, "")],
    episode.cycles.length > 0 && ["in a cycle", stroke("edge loop"), ring(11, 7)],
    ["undocumented, found", stroke("edge found")],
    ["alarm", bell(11, 8, true)],
    ["old alarm", bell(11, 8, false)],
    ["suspect", swatch("box suspect")],
    isLarge && ["last acted on", pointer(11, 13)],
    ...(has("traits") ? Object.keys(GLYPHS).map((name) => [name, badge(11, 7, name)]) : []),
    truth && ["not found", stroke("edge unseen")],
    truth && ["fault", swatch("box site")],
    truth && has("order") && ["buried fault", swatch("box site buried")],
    truth && has("stopgaps") && ["lifted fault", swatch("box lifted")],
    truth && ["degraded", swatch("box degraded")],
    truth && has("neglect") && ["burning fuse", flame(11, 8)],
    truth && has("neglect") && ["seed", sprout(11, 7)],
  ]);
}
