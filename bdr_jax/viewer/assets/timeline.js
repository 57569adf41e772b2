// The episode from left to right. Step t fills the time from tick t to tick t + 1.

const LANES = { arcs: 52, actions: 72, budget: 86, floor: 118, axis: 131, fuses: 148 };
const FUSE_ROW = 11;

const stepsIn = (lane) => episode.steps.filter((step) => step.lane === lane);
const queuedEver = [...episode.consequences, ...episode.unlanded];

function describe({ type, site, cause, origin, seed }) {
  if (seed) return `seed at ${names[site]}, from the fault at ${names[seed.neglected_site]}, whose fuse was lit at tick ${seed.lit}`;
  return `${words(type)} at ${names[site]}, from the ${origin === "lift" ? "lift" : "change"} at tick ${cause}`;
}

function tickLabels(span, x) {
  const every = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000].find((n) => x(n) - x(0) >= 44) ?? span;
  return Array.from({ length: Math.floor(span / every) + 1 }, (_, i) => [
    svg("path", { class: "rule", d: `M${x(i * every)} ${LANES.floor}v5` }),
    svg("text", { class: "axis", x: x(i * every), y: LANES.axis, "text-anchor": "middle" }, `${i * every}`),
  ]);
}

function budgetArea(x) {
  const y = (frame) => LANES.floor - ((LANES.floor - LANES.budget) * frame.budget_left) / episode.budget;
  const stairs = episode.frames.slice(1).map((frame, t) => `H${x(t + 0.5)}V${y(frame)}H${x(t + 1)}`);
  return svg("path", { class: "budget", d: `M${x(0)} ${LANES.floor}V${LANES.budget}${stairs.join("")}V${LANES.floor}z` });
}

function arcs(tick, x) {
  return queuedEver.filter((hit) => !hit.seed).map((hit) => {
    const [from, to, y] = [x(hit.cause + 0.5), x(hit.tick ?? hit.due), LANES.arcs - 7];
    const top = y - Math.min(16 + (to - from) / 7, 48);
    const style = classes({ arc: true, unlanded: hit.fate, later: hit.cause >= tick });
    const title = tooltip(describe(hit) + (hit.fate ? `: ${hit.fate}` : ""));
    return svg("path", { class: style, d: `M${from} ${y}C${from} ${top} ${to} ${top} ${to} ${y}` }, title);
  });
}

// A row for each chain. A line runs from the lighting to the seed, or to the change that put it out.
function fuses(tick, x) {
  return queuedEver.filter((hit) => hit.seed).map((hit) => {
    const [y, end] = [LANES.fuses + FUSE_ROW * hit.seed.neglected_chain, hit.tick ?? (hit.fate === "pending" ? hit.due : hit.removed_by + 0.5)];
    return svg("g", { class: classes({ later: hit.seed.lit > tick }) },
      svg("path", { class: classes({ fuse: true, unlanded: hit.fate }), d: `M${x(hit.seed.lit)} ${y}H${x(end)}` }),
      !hit.fate && sprout(x(end), y),
      tooltip(describe(hit) + (hit.fate ? `: ${hit.fate}` : "")));
  });
}

function drawTimeline(tick, truth, goTo) {
  const width = byId("timeline").clientWidth;
  const dues = truth ? episode.unlanded.filter((hit) => !hit.seed || hit.fate === "pending").map((hit) => hit.due) : [];
  const span = Math.max(episode.steps.length, ...dues, 1);
  const x = (t) => 62 + (t * Math.max(width - 80, 1)) / span;
  const styled = (style, t) => classes({ [style]: true, later: t >= tick });
  const heading = (text, y) => svg("text", { class: "axis", x: 0, y }, text);
  const isCrowded = x(1) - x(0) < 5;
  const gap = isCrowded ? 0 : 0.06; // Between narrow blocks, gaps would only wash the colours out.
  const fuseRows = truth ? Math.max(0, ...queuedEver.map((hit) => (hit.seed?.neglected_chain ?? -1) + 1)) : 0;
  const block = (step) =>
    svg("rect", {
      class: styled(step.lane, step.tick),
      x: x(step.tick + gap), y: LANES.actions - 7, width: x(1 - 2 * gap) - x(0), height: 14, "shape-rendering": isCrowded ? "crispEdges" : "auto",
    }, tooltip(step.name));
  const failure = (hit) =>
    svg("g", { class: styled("landing", hit.tick - 1) },
      cross(x(hit.tick), LANES.arcs, tooltip(truth ? describe(hit) : words(hit.type))));

  const picture = svg("svg", { class: classes({ crowded: isCrowded }), width, height: fuseRows ? LANES.fuses + FUSE_ROW * fuseRows : LANES.axis + 8 },
    heading("events", LANES.arcs), heading("actions", LANES.actions),
    heading("budget", LANES.floor - 14), heading("tick", LANES.axis),
    tickLabels(span, x), budgetArea(x), episode.steps.map(block),
    svg("path", { class: "cursor", d: `M${x(tick)} ${LANES.arcs + 8}V${LANES.floor + 4}` }),
    truth && arcs(tick, x),
    fuseRows > 0 && [heading("fuses", LANES.fuses), fuses(tick, x)],
    stepsIn("change").map((step) => diamond(x(step.tick + 0.5), LANES.arcs, styled("change", step.tick))),
    episode.consequences.map(failure),
  );
  picture.addEventListener("click", (event) =>
    goTo(Math.ceil((event.clientX - picture.getBoundingClientRect().left - x(0)) / (x(1) - x(0)))));
  show("timeline", picture);
  showKey("timeline-key", [
    ["evidence", swatch("evidence")], ["plan", swatch("plan")], ["change", diamond(11, 7, "change")],
    ["wait or invalid", swatch("idle")], ["failure", cross(11, 7)], ["recovery", swatch("recovery")],
    ["validation", swatch("verify")],
    truth && ["caused", stroke("arc")],
    truth && ["queued, never landed", stroke("arc unlanded")],
    fuseRows > 0 && ["fuse that seeded", stroke("fuse"), sprout(17, 7)],
    fuseRows > 0 && ["fuse that did not", stroke("fuse unlanded")],
  ]);
}
