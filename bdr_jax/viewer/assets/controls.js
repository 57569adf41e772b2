// The tick, the switch and the traced service, and all that changes them.
// Every change draws the page afresh.

const lastTick = episode.steps.length;
let { tick, truth } = episode.start;
let player = null;
let pinned = null; // The component that the reader chose to trace.

function drawHeader(frame) {
  const step = episode.steps[tick - 1];
  show("clock", `tick ${tick} of ${episode.deadline}`);
  show("action", step ? step.name : "The system has failed.");
  // A large system's alarms would fill the screen, and the graph shows them.
  const ringing = names.filter((_, c) => cellOf(frame, "alarm", c)?.yes).length;
  const brief = (line) => (isLarge && line.startsWith("alarms: ") ? `alarms: ${ringing} of ${names.length} services` : line);
  show("told", step?.told.map(brief).join("; "));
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
  const [frame, belief] = [frameAt(tick), episode.posterior.frames?.[tick]];
  const latest = isLarge ? latestComponent(tick) : null;
  const traced = pinned ?? latest;
  drawHeader(frame);
  drawTable(frame, belief, truth, traced);
  drawFacts(tick, frame, belief, truth);
  drawTimeline(tick, truth, goTo);
  drawGraph(frame, truth, traced, latest);
  drawTrace(frame, truth, traced);
  if (isLarge) drawLandmarks(frame, belief, truth, latest);
}

function pin(component) {
  pinned = component;
  draw();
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
const keys = { Home: moves.first, ArrowLeft: moves.back, ArrowRight: moves.next, End: moves.last, t: toggleTruth, T: toggleTruth, Escape: () => pin(null) };

for (const [id, move] of Object.entries(moves)) byId(id).addEventListener("click", move);
byId("play").addEventListener("click", togglePlay);
byId("truth").addEventListener("change", toggleTruth);
byId("slider").addEventListener("input", (event) => goTo(Number(event.target.value)));
byId("all-rows").addEventListener("change", draw);
byId("find").addEventListener("input", (event) => pin(namedBy(event.target.value)));
addEventListener("click", (event) => {
  const chosen = event.target.closest("[data-component]");
  const component = chosen && Number(chosen.dataset.component);
  if (chosen || event.target.closest("#graph svg")) pin(component === pinned ? null : component);
});
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  if (event.target === byId("find") && event.key !== "Escape") return;
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});

const labels = Object.entries(episode.labels).filter(([, value]) => value !== null);
show("labels", labels.map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join(" · "));
document.body.classList.toggle("large", isLarge);
byId("finder").hidden = byId("all-rows-label").hidden = !isLarge;
show("names", isLarge && names.toSorted().map((name) => html("option", { value: name })));
byId("edits").hidden = episode.edits.length === 0;
show("edits", ["Edited: this is a fresh replay, and the file is not as it was recorded.", ...episode.edits].join("\n"));
draw();
