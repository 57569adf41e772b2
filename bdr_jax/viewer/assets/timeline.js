// The episode from left to right. Step t fills the time from tick t to tick t + 1.

const LANES = { arcs: 52, actions: 72, budget: 86, floor: 118, axis: 131 };

const stepsIn = (lane) => episode.steps.filter((step) => step.lane === lane);
const describe = (hit) => `${words(hit.type)} at ${names[hit.site]}, from the change at tick ${hit.cause}`;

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
  return [...episode.consequences, ...episode.unlanded].map((hit) => {
    const [from, to, y] = [x(hit.cause + 0.5), x(hit.tick ?? hit.due), LANES.arcs - 7];
    const top = y - Math.min(16 + (to - from) / 7, 48);
    const style = classes({ arc: true, unlanded: hit.fate, later: hit.cause >= tick });
    const title = tooltip(describe(hit) + (hit.fate ? `: ${hit.fate}` : ""));
    return svg("path", { class: style, d: `M${from} ${y}C${from} ${top} ${to} ${top} ${to} ${y}` }, title);
  });
}

function drawTimeline(tick, truth, goTo) {
  const width = byId("timeline").clientWidth;
  const dues = truth ? episode.unlanded.map((hit) => hit.due) : [];
  const span = Math.max(episode.steps.length, ...dues, 1);
  const x = (t) => 62 + (t * Math.max(width - 80, 1)) / span;
  const styled = (style, t) => classes({ [style]: true, later: t >= tick });
  const heading = (text, y) => svg("text", { class: "axis", x: 0, y }, text);
  const block = (step) =>
    svg("rect", {
      class: styled(step.lane, step.tick),
      x: x(step.tick + 0.06), y: LANES.actions - 7, width: x(0.88) - x(0), height: 14,
    }, tooltip(step.name));
  const failure = (hit) =>
    svg("g", { class: styled("landing", hit.tick - 1) },
      cross(x(hit.tick), LANES.arcs, tooltip(truth ? describe(hit) : words(hit.type))));

  const picture = svg("svg", { width, height: LANES.axis + 8 },
    heading("events", LANES.arcs), heading("actions", LANES.actions),
    heading("budget", LANES.floor - 14), heading("tick", LANES.axis),
    tickLabels(span, x), budgetArea(x), episode.steps.map(block),
    svg("path", { class: "cursor", d: `M${x(tick)} ${LANES.arcs + 8}V${LANES.floor + 4}` }),
    truth && arcs(tick, x),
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
  ]);
}
