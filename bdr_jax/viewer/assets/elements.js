// Builds elements. Strings become text nodes, so no name is ever read as markup.

const episode = JSON.parse(document.getElementById("episode").textContent);
const names = episode.component_names;
const isLarge = "grid" in episode;
const has = (mechanism) => Boolean(episode.mechanisms?.includes(mechanism));

const byId = (id) => document.getElementById(id);
const words = (label) => label.replaceAll("_", " ");
const percent = (chance) => `${Math.round(100 * chance)}%`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const tooltip = (text) => svg("title", {}, text);
const show = (id, ...children) => byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));

// Each entry is a label and the shapes that stand for it, drawn in a box of 22 by 14.
function showKey(id, entries) {
  const item = ([label, ...shapes]) => html("li", {}, svg("svg", { width: 22, height: 14 }, shapes), label);
  show(id, entries.filter(Boolean).map(item));
}

const swatch = (style) => svg("rect", { class: style, x: 3, y: 2, width: 16, height: 10, rx: 2 });
const stroke = (style) => svg("path", { class: style, d: "M0 7H22" });
const diamond = (x, y, style, ...children) =>
  svg("path", { class: style, d: `M${x} ${y - 6}l6 6l-6 6l-6 -6z` }, children);
const cross = (x, y, ...children) =>
  svg("path", { class: "failure", d: `M${x} ${y - 2.5}l3.5 -3.5l2.5 2.5l-3.5 3.5l3.5 3.5l-2.5 2.5l-3.5 -3.5l-3.5 3.5l-2.5 -2.5l3.5 -3.5l-3.5 -3.5l2.5 -2.5z` }, children);
const flame = (x, y, ...children) =>
  svg("path", { class: "flame", d: `M${x} ${y - 8}c1 4 5 5 5 9a5 5 0 0 1 -10 0c0 -2 1 -3 2 -4l1 2c1 -2 1 -4 2 -7z` }, children);
const sprout = (x, y, ...children) => svg("circle", { class: "sprout", cx: x, cy: y, r: 4 }, children);

// The game at a tick. A stored frame has only the evidence that is new, and a truth only if that has changed.
function frameAt(tick) {
  const frames = episode.frames.slice(0, tick + 1);
  const cells = frames.flatMap((frame) => frame.evidence);
  const { truth } = frames.findLast((frame) => frame.truth);
  return { ...frames[tick], truth, evidence: new Map(cells.map((cell) => [`${cell[0]} ${cell[1]}`, cell])) };
}

// The ledger's cell for a reading, by its name, and a component; or null if it was never asked.
function cellOf(frame, reading, component) {
  const row = episode.readings[reading];
  const isIt = ([r, c]) => r === row && c === component;
  const cell = frame.evidence.get(`${row} ${component}`);
  if (!cell) return null;
  return { yes: cell[2] > 0, tally: cell[3], fresh: cell[4], latest: frame.just_answered.some(isIt) };
}

const isFound = (frame, edge) => edge.some((end) => cellOf(frame, "dependency", end));

const faultsIn = (frame) =>
  frame.truth.faults.flatMap((states, k) => states.map((state, d) => ({ ...episode.faults[k][d], state })));
const isAwake = (fault) => ["live", "masked", "buried"].includes(fault.state);
const isAt = (frame, c, state) => faultsIn(frame).some((fault) => fault.site === c && fault.state === state);
const fusesIn = (frame) => frame.truth.queue.filter((hit) => hit.seed);
const traitsOf = (c) => episode.traits?.[episode.component_classes[c]];
const awakeSites = (frame) => [...new Set(faultsIn(frame).filter(isAwake).map((fault) => fault.site))];

const chanceAt = (belief, c) => sum(belief?.live[c] ?? []);
const cycleOf = (c) => episode.cycles.find((members) => members.includes(c));

// Both ends stay, since long names tend to share their start.
function shortened(name, most) {
  const letters = [...name];
  return letters.length <= most ? name : `${letters.slice(0, most / 2).join("")}…${letters.slice(1 - most / 2).join("")}`;
}

// Lines of a name, broken after a space, an underscore or a hyphen where there is one. A word that
// is too long is broken at its capitals and its punctuation, and failing that anywhere.
function wrapped(name, columns) {
  const lines = [""];
  const pieces = shortened(name, 80).split(/(?<=[ _-])/u)
    .flatMap((word) => (word.replace(/[ _-]$/u, "").length > columns ? word.split(/(?<=\p{Ll})(?=\p{Lu})|(?<=[.:/])/u) : word))
    .flatMap((part) => part.match(new RegExp(`[^ _-]{1,${columns}}[ _-]?|[ _-]`, "gu")) ?? []);
  for (const piece of pieces) {
    if (lines.at(-1) && lines.at(-1).length + piece.length > columns) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines;
}
