// The tick and the switch, and all that changes them. Every change draws the page afresh.

const lastTick = episode.steps.length;
let { tick, truth } = episode.start;
let player = null;

function drawHeader(frame) {
  const step = episode.steps[tick - 1];
  show("clock", `tick ${tick} of ${episode.deadline}`);
  show("action", step ? step.name : "The system has failed.");
  show("told", step?.told.join("; "));
  show("happened", truth && step?.truth.join("; "));
  show("budget", `budget ${frame.budget_left} of ${episode.budget}`);
  Object.assign(byId("meter"), { max: episode.budget, value: frame.budget_left });
  Object.assign(byId("slider"), { max: lastTick, value: tick });
  byId("truth").checked = truth;
  // Not `disabled`, which would take the keyboard's focus away.
  for (const id of ["first", "back"]) byId(id).setAttribute("aria-disabled", tick === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", tick === lastTick);
}

function draw() {
  const [frame, belief] = [episode.frames[tick], episode.posterior.frames?.[tick]];
  drawHeader(frame);
  drawTable(frame, belief, truth);
  drawFacts(tick, frame, belief, truth);
  drawTimeline(tick, truth, goTo);
  drawGraph(frame, truth);
}

function goTo(wanted) {
  tick = Math.min(Math.max(wanted, 0), lastTick);
  if (tick === lastTick && player) togglePlay();
  draw();
}

function togglePlay() {
  if (!player && tick === lastTick) goTo(0);
  player = player ? clearInterval(player) : setInterval(() => goTo(tick + 1), 600);
  show("play", player ? "Pause" : "Play");
}

function toggleTruth() {
  truth = !truth;
  draw();
}

const moves = { first: () => goTo(0), back: () => goTo(tick - 1), next: () => goTo(tick + 1), last: () => goTo(lastTick) };
const keys = { Home: moves.first, ArrowLeft: moves.back, ArrowRight: moves.next, End: moves.last, t: toggleTruth, T: toggleTruth };

for (const [id, move] of Object.entries(moves)) byId(id).addEventListener("click", move);
byId("play").addEventListener("click", togglePlay);
byId("truth").addEventListener("change", toggleTruth);
byId("slider").addEventListener("input", (event) => goTo(Number(event.target.value)));
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});

const labels = Object.entries(episode.labels).filter(([, value]) => value !== null);
show("labels", labels.map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join(" · "));
byId("edits").hidden = episode.edits.length === 0;
show("edits", ["Edited: this is a fresh replay, and the file is not as it was recorded.", ...episode.edits].join("\n"));
draw();
