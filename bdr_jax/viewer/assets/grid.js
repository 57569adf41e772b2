// Where the boxes and edges of a large system go: a grid, with edges in the streets between boxes.

const STREET = 16;
const LEAST_GAP = 40;
const MARGIN = 30; // Room for the edges within the first column and the last.
const HEADING = 34; // Above the components that have no edge.

const running = (start, lengths) => lengths.reduce((places, length) => [...places, places.at(-1) + length], [start]);

function inGrid(room) {
  const { column, row, linked_rows: linkedRows } = episode.grid;
  const count = Math.max(...column) + 1;
  const largest = (at, sizes, place) => Math.max(0, ...sizes.filter((_, c) => place[c] === at));
  let lines, widths;
  for (const letters of [34, 28, 25, 22, 20]) {
    lines = names.map((name) => wrapped(name, letters));
    const own = lines.map(boxWidth);
    widths = Array.from({ length: count }, (_, at) => Math.max(largest(at, own, column), 30));
    if (sum(widths) + LEAST_GAP * (count - 1) + 2 * MARGIN <= room) break;
  }
  const gap = Math.min(Math.max((room - 2 * MARGIN - sum(widths)) / Math.max(count - 1, 1), LEAST_GAP), 110);
  const own = lines.map(boxHeight);
  const heights = Array.from({ length: Math.max(...row) + 1 }, (_, at) => largest(at, own, row));
  const lefts = running(MARGIN, widths.map((width) => width + gap));
  const tops = running(STREET + 4, heights.map((height) => height + STREET)).map((top, at) => top + (at < linkedRows ? 0 : HEADING));
  const boxes = names.map((_, c) => ({
    x: lefts[column[c]], y: tops[row[c]] + heights[row[c]] / 2, width: widths[column[c]], height: own[c], lines: lines[c],
    above: tops[row[c]] - STREET / 2, below: tops[row[c]] + heights[row[c]] + STREET / 2,
  }));
  const hasLoners = linkedRows < heights.length;
  return {
    boxes, width: lefts[count] - gap + MARGIN, height: tops.at(-1) + 4 - (hasLoners ? 0 : HEADING),
    documented: (i, j) => alongStreets(boxes[i], boxes[j], gap, 2 * (i % 5) - 4, 0),
    undocumented: (i, j) => alongStreets(boxes[i], boxes[j], gap, 5, -7),
    heading: hasLoners && svg("text", { class: "axis", x: MARGIN, y: tops[linkedRows] - STREET - 6 }, "With no documented dependency or dependant"),
  };
}

// A path, and its tip's place and angle. `lane` moves it within its street, and `shift` at its ends.
function alongStreets(from, to, gap, lane, shift) {
  const isBeside = from.x === to.x;
  const step = Math.sign(isBeside ? to.y - from.y : to.x - from.x);
  const side = (box, towards) => box.x + (towards > 0 ? box.width : 0);
  const [y1, y2] = [from, to].map((box) => box.y + (shift || (isBeside ? 6 * Math.sign(box === from ? step : -step) : step < 0 ? 6 : 0)));
  const x1 = side(from, step);
  if (isBeside) {
    // Down on the right and up on the left, so that two which call each other make a ring.
    const bulge = x1 + step * Math.min(16 + Math.abs(y2 - y1) / 16, 34);
    return [`M${x1} ${y1}C${bulge} ${y1} ${bulge} ${y2} ${x1 + 6 * step} ${y2}`, x1, y2, step > 0 ? 180 : 0];
  }
  const x2 = side(to, -step);
  const bend = (xa, ya, xb, yb) => `C${(xa + xb) / 2} ${ya} ${(xa + xb) / 2} ${yb} ${xb} ${yb}`;
  const street = (from.y <= to.y ? to.above : to.below) + lane;
  const [enters, leaves, end] = [x1 + step * gap, x2 - step * gap, x2 - 6 * step];
  const path = Math.abs(x2 - x1) < gap + 1
    ? bend(x1, y1, end, y2)
    : `${bend(x1, y1, enters, street)}H${leaves}${bend(leaves, street, end, y2)}`;
  return [`M${x1} ${y1}${path}`, x2, y2, step > 0 ? 0 : 180];
}
