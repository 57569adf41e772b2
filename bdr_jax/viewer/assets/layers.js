// Where the boxes and edges of a small system go: a column for each layer.

// Boxes as wide as the room allows, since a name reads best on one line.
function inLayers(room) {
  const { layer, across, breadth } = episode.layout;
  const count = Math.max(...layer) + 1;
  let lines, widths;
  for (const columns of [28, 20, 14, 11]) {
    lines = names.map((name) => wrapped(name, columns));
    widths = Array(count).fill(24);
    lines.forEach((own, c) => {
      widths[layer[c]] = Math.max(widths[layer[c]], boxWidth(own));
    });
    if (sum(widths) + 36 * count <= room) break;
  }
  const gap = Math.min(Math.max((room - 36 - sum(widths)) / Math.max(count - 1, 1), 18), 110);
  const heights = lines.map(boxHeight);
  const tallest = Math.max(...heights);
  const margin = tallest / 2 + 26;
  const left = (at) => 24 + sum(widths.slice(0, at)) + gap * at;
  const level = (place) => margin + place * (tallest + (breadth < 4 ? 26 : 12));
  const boxes = names.map((_, c) => ({
    x: left(layer[c]), y: level(across[c]), width: widths[layer[c]], height: heights[c], lines: lines[c],
  }));
  const routes = new Map(episode.layout.routes.map((route) => [`${route.source} ${route.target}`, route]));
  return {
    boxes, width: left(count) - gap + 12, height: level(breadth) + margin,
    documented: (i, j) => throughLayers(routes.get(`${i} ${j}`), { left, level, widths, gap }),
    undocumented: (i, j) => detour(boxes[i], boxes[j]),
  };
}

// A path, and its tip's place and angle. One that runs back is lower, to clear its opposite.
function throughLayers({ source, target, across }, { left, level, widths, gap }) {
  const { layer } = episode.layout;
  const step = Math.sign(layer[target] - layer[source]);
  const side = (at, towards) => left(at) + (towards > 0 ? widths[at] : 0);
  const ys = across.map((place, i) => level(place) + (step < 0 && i % (across.length - 1) === 0 ? 7 : 0));
  let path = `M${side(layer[source], step)} ${ys[0]}`;
  ys.slice(1).forEach((y, i) => {
    const at = layer[source] + step * (i + 1);
    const [end, middle] = [6, gap / 2 + 3].map((before) => side(at, -step) - step * before);
    path += `C${middle} ${ys[i]} ${middle} ${y} ${end} ${y}`;
    if (at !== layer[target]) path += `H${side(at, step)}`;
  });
  return [path, side(layer[target], -step), ys.at(-1), step > 0 ? 0 : 180];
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
