// The dependency graph, from left to right: an arrow leads to what depends on its source.

const LINE_HEIGHT = 14;
const LEAST_SCALE = 0.75; // Below this the names are too small to read, so the graph scrolls.

// Boxes as wide as the room allows, since a name reads best on one line.
function arranged(room) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = "12px system-ui, sans-serif";
  const { layer, across, breadth } = episode.layout;
  const count = Math.max(...layer) + 1;
  let lines, widths;
  for (const columns of [28, 20, 14, 11]) {
    lines = names.map((name) => wrapped(name, columns));
    widths = Array(count).fill(24);
    lines.forEach((own, c) => {
      widths[layer[c]] = Math.max(widths[layer[c]], ...own.map((line) => pen.measureText(line).width + 14));
    });
    if (sum(widths) + 36 * count <= room) break;
  }
  const gap = Math.min(Math.max((room - 36 - sum(widths)) / Math.max(count - 1, 1), 18), 110);
  const heights = lines.map((own) => own.length * LINE_HEIGHT + 8);
  const tallest = Math.max(...heights);
  const margin = tallest / 2 + 26;
  const left = (at) => 24 + sum(widths.slice(0, at)) + gap * at;
  const level = (place) => margin + place * (tallest + (breadth < 4 ? 26 : 12));
  const boxes = names.map((_, c) => ({
    x: left(layer[c]), y: level(across[c]), width: widths[layer[c]], height: heights[c], lines: lines[c],
  }));
  return { boxes, left, level, widths, gap, width: left(count) - gap + 12, height: level(breadth) + margin };
}

const tip = (x, y, angle, style) =>
  svg("path", { class: `tip ${style}`, d: "M0 0l-7 -3.5v7z", transform: `translate(${x} ${y}) rotate(${angle})` });

function documentedEdge({ source, target, across }, { boxes, left, level, widths, gap }) {
  const first = episode.layout.layer[source];
  let path = `M${left(first) + widths[first]} ${level(across[0])}`;
  across.slice(1).forEach((place, i) => {
    const at = first + i + 1;
    const [end, middle] = [left(at) - 6, left(at) - gap / 2 - 3];
    path += `C${middle} ${level(across[i])} ${middle} ${level(place)} ${end} ${level(place)}`;
    if (i < across.length - 2) path += `H${left(at) + widths[at]}`;
  });
  return [svg("path", { class: "edge", d: path }), tip(boxes[target].x, boxes[target].y, 0, "")];
}

// A path that keeps off the documented edges, and its tip's place and angle. Within a layer it goes
// round the left. Otherwise it joins the sides that face each other, or else the tops.
function detour(from, to) {
  if (from.x === to.x) {
    const [x, y1, y2] = [from.x, from.y + 7, to.y + 7];
    return [`M${x} ${y1}C${x - 28} ${y1} ${x - 28} ${y2} ${x - 5} ${y2}`, x, y2, 0];
  }
  const isLevel = Math.abs(from.y - to.y) < (from.height + to.height) / 2 + 10;
  const down = Math.sign(to.y - from.y);
  const [out, into] = isLevel ? [-1, -1] : [down, -down];
  const port = (box, side) => [box.x + box.width * 0.4, box.y + (side * box.height) / 2];
  const [[x1, y1], [x2, y2]] = [port(from, out), port(to, into)];
  const bend = isLevel ? 26 : Math.min(Math.abs(y2 - y1) / 2 + 6, 60);
  return [`M${x1} ${y1}C${x1} ${y1 + out * bend} ${x2} ${y2 + into * bend} ${x2} ${y2 + into * 5}`, x2, y2, -90 * into];
}

function undocumentedEdge([source, target], style, { boxes }) {
  const [path, ...end] = detour(boxes[source], boxes[target]);
  const title = tooltip(`${names[target]} depends on ${names[source]}`);
  return [svg("path", { class: `edge ${style}`, d: path }, title), tip(...end, style)];
}

const bell = (x, y, isFresh) =>
  svg("path", { class: classes({ bell: true, stale: !isFresh }), d: `M${x} ${y - 6}l6 10h-12z` });

function node({ x, y, width, height, lines }, c, frame, truth) {
  const alarm = cellOf(frame, "alarm", c);
  const style = classes({
    box: true,
    suspect: frame.plan[0] === c,
    degraded: truth && frame.truth.degraded.includes(c),
    site: truth && faultsIn(frame).some((fault) => fault.site === c && isAwake(fault)),
  });
  const top = y - height / 2;
  const label = (line, i) =>
    svg("text", { x: x + width / 2, y: top + 4 + (i + 0.5) * LINE_HEIGHT, "text-anchor": "middle" }, line);
  return svg("g", { class: "node" },
    svg("rect", { class: style, x, y: top, width, height, rx: 5 }),
    lines.map(label),
    alarm?.yes && bell(x + width - 1, top - 1, alarm.fresh),
  );
}

function drawGraph(frame, truth) {
  const room = byId("graph").clientWidth;
  const places = arranged(room);
  const { width, height } = places;
  const scale = Math.max(Math.min(room / width, 1), LEAST_SCALE);
  const undocumented = episode.undocumented_edges.filter((edge) => truth || isFound(frame, edge));
  show("graph", svg("svg", { width: width * scale, height: height * scale, viewBox: `0 0 ${width} ${height}` },
    episode.layout.routes.map((route) => documentedEdge(route, places)),
    undocumented.map((edge) => undocumentedEdge(edge, isFound(frame, edge) ? "found" : "unseen", places)),
    places.boxes.map((box, c) => node(box, c, frame, truth)),
  ));
  showKey("graph-key", [
    ["leads to a dependant", stroke("edge"), tip(22, 7, 0, "")],
    ["undocumented, found", stroke("edge found")],
    ["alarm", bell(11, 8, true)],
    ["old alarm", bell(11, 8, false)],
    ["suspect", swatch("box suspect")],
    truth && ["not found", stroke("edge unseen")],
    truth && ["fault", swatch("box site")],
    truth && ["degraded", swatch("box degraded")],
  ]);
}
