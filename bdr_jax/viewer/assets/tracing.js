// Finding a service, and listing its edges. A click on anything with `data-component` traces that.

const knownUndocumented = (frame, truth) => episode.undocumented_edges.filter((edge) => truth || isFound(frame, edge));
const knownEdges = (frame, truth) => [...episode.edges, ...knownUndocumented(frame, truth)];

const latestComponent = (tick) => episode.steps.slice(0, tick).findLast((step) => step.component !== null)?.component ?? null;

// The whole name if there is one, and otherwise the first that holds the text.
function namedBy(text) {
  const wanted = text.trim().toLowerCase();
  const matches = [...names.keys()].filter((c) => wanted && names[c].toLowerCase().includes(wanted));
  return matches.find((c) => names[c] === text) ?? matches.find((c) => names[c].length === wanted.length) ?? matches[0] ?? null;
}

const nameButton = (c, style = "") =>
  html("button", { class: `name ${style}`, "data-component": c, title: names[c] }, html("bdi", {}, shortened(names[c], 40)));

function drawLandmarks(frame, belief, truth, latest) {
  const landmark = (label, components, style) =>
    html("span", {}, `${label} `, components.length ? components.map((c) => nameButton(c, style)) : "none");
  const likeliest = [...names.keys()].reduce((a, b) => (chanceAt(belief, b) > chanceAt(belief, a) ? b : a));
  const chance = chanceAt(belief, likeliest);
  show("landmarks",
    landmark("Last acted on:", latest === null ? [] : [latest]),
    landmark("Suspect:", frame.plan[0] < 0 ? [] : [frame.plan[0]], "suspect"),
    chance >= 0.005 && landmark(`Likeliest (${percent(chance)}):`, [likeliest]),
    truth && landmark("Fault:", awakeSites(frame).filter((c) => !isAt(frame, c, "buried")), "site"),
    truth && has("order") && landmark("Buried:", [...names.keys()].filter((c) => isAt(frame, c, "buried")), "site"),
  );
}

function drawTrace(frame, truth, traced) {
  if (traced === null) return show("trace", isLarge && html("p", { class: "note" }, "Click a service to trace its edges."));
  const styleOf = (edge) => (episode.edges.includes(edge) ? "" : isFound(frame, edge) ? "found" : "unseen");
  const others = (end) =>
    knownEdges(frame, truth).filter((edge) => edge[1 - end] === traced).map((edge) => nameButton(edge[end], styleOf(edge)));
  const [needs, dependants] = [others(0), others(1)];
  show("trace",
    html("p", { id: "needs" }, html("b", { class: "traced" }, html("bdi", {}, names[traced])), html("b", { class: "needs" }, `depends on ${needs.length || "nothing"}`), needs),
    html("p", { id: "dependants" }, html("b", {}, `and has ${dependants.length || "no"} dependant${dependants.length === 1 ? "" : "s"}`), dependants),
  );
}
