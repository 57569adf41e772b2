// Builds elements. Strings become text nodes, so no name is ever read as markup.

const episode = JSON.parse(document.getElementById("episode").textContent);
const names = episode.component_names;
const isLarge = "grid" in episode;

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

// The game at a tick. Each stored frame has only the evidence that is new in it.
function frameAt(tick) {
  const cells = episode.frames.slice(0, tick + 1).flatMap((frame) => frame.evidence);
  return { ...episode.frames[tick], evidence: new Map(cells.map((cell) => [`${cell[0]} ${cell[1]}`, cell])) };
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
  episode.faults.flatMap((chain, k) => chain.map((fault, d) => ({ ...fault, state: frame.truth.faults[k][d] })));
const isAwake = (fault) => fault.state === "live" || fault.state === "masked";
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
