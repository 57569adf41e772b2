// The table of components, and the lists beside it.

const COLUMNS = Object.keys(episode.readings);

function evidenceCell(cell, lied) {
  if (!cell) return html("td", {});
  const style = classes({ yes: cell.yes, no: !cell.yes, stale: !cell.fresh, latest: cell.latest, lied });
  const lead = cell.yes ? cell.tally : -cell.tally;
  return html("td", { class: style }, cell.yes ? "yes" : "no", lead > 1 && ` ×${lead}`);
}

function chanceCell(byKind) {
  const parts = byKind.map((chance, kind) => {
    const part = html("span", { class: `kind${kind}`, title: `${words(episode.kinds[kind])}: ${percent(chance)}` });
    part.style.width = `${100 * chance}%`;
    return part;
  });
  return html("td", { class: "chance" }, html("span", { class: "bar" }, parts), percent(sum(byKind)));
}

function trueState(frame, c) {
  const faults = faultsIn(frame).filter((fault) => fault.site === c).map((fault) => `${fault.state} ${fault.seeded ? "seed" : "fault"}`);
  const fuses = fusesIn(frame).filter((hit) => hit.seed.neglected_site === c).map((hit) => `seeds at tick ${hit.due}`);
  const marks = ["degraded", "masked", "damaged"].filter((mark) => frame.truth[mark].includes(c));
  return [...faults, ...fuses, ...marks].join(", ");
}

// The likeliest first. Unless all are wanted, it has only those that something singles out.
function rowsOfLargeSystem(frame, belief, truth, traced) {
  const likeliest = [...names.keys()].sort((a, b) => chanceAt(belief, b) - chanceAt(belief, a));
  if (byId("all-rows").checked) return likeliest;
  const isAsked = (c) => COLUMNS.some((column) => column !== "alarm" && cellOf(frame, column, c));
  const leading = likeliest.slice(0, 10).filter((c) => chanceAt(belief, c) > 0);
  const marked = [frame.plan[0], traced, ...leading, ...(truth ? faultsIn(frame).map((fault) => fault.site) : [])];
  return likeliest.filter((c) => marked.includes(c) || isAsked(c));
}

function drawTable(frame, belief, truth, traced) {
  const rows = isLarge ? rowsOfLargeSystem(frame, belief, truth, traced) : [...names.keys()];
  const heading = (text, style = "") => html("th", { scope: "col", class: style }, text);
  const head = html("tr", {},
    heading("name"), has("traits") && heading("class"), COLUMNS.map((column) => heading(words(column))),
    heading(truth ? "hint / tolerance" : "hint"),
    belief && heading("chance of a live fault", "chance"),
    truth && heading("truth", "state true"),
  );
  const row = (c) => html("tr", { class: classes({ suspect: frame.plan[0] === c, traced: traced === c }) },
    html("th", { scope: "row", "data-component": c }, html("bdi", {}, wrapped(names[c], isLarge ? 34 : 24).join("\n"))),
    has("traits") && html("td", {}, episode.component_classes[c]),
    COLUMNS.map((column) => evidenceCell(cellOf(frame, column, c), truth && traitsOf(c)?.lies.includes(column))),
    html("td", {}, `${episode.tolerance_hint[c]}`, truth && html("span", { class: "true" }, ` / ${episode.tolerance[c]}`)),
    belief && chanceCell(belief.live[c] ?? episode.kinds.map(() => 0)),
    truth && html("td", { class: "state true" }, trueState(frame, c)),
  );
  show("evidence", html("thead", {}, head), html("tbody", {}, rows.map(row)));
  showKey("kind-key", belief ? episode.kinds.map((kind, k) => [words(kind), swatch(`kind${k}`)]) : []);
  const { problem, exact } = episode.posterior;
  show("table-note",
    rows.length < names.length && `These are ${rows.length} of ${names.length} services: ${belief ? "the likeliest, and " : ""}those that were asked about or are marked above. `,
    "An answer in italics is older than the last change, failure or recovery. ",
    truth && has("traits") && "One that is struck through was inverted by a trait. ",
    belief
      ? `The posterior is ${exact ? "exact" : "approximate"} under the generator's prior, which a scenario file or a shifted split need not follow.`
      : `There is no posterior: ${problem}.`);
}

function list(id, title, lines, isTruth = false) {
  const items = lines.filter(Boolean).map((line) => html("li", {}, line));
  return html("section", { id, class: classes({ true: isTruth }) },
    html("h2", {}, title), html("ul", {}, items.length ? items : html("li", {}, "none")));
}

function standing(frame) {
  const [suspect, branch, strategy] = frame.plan;
  const chosen = [episode.branch_names[branch], episode.strategy_names[strategy]].filter(Boolean);
  return [
    suspect >= 0 && [`suspect ${names[suspect]}`, ...chosen].join(", "),
    frame.failures.length > 0 && `active failure: ${frame.failures.map(words).join(", ")}`,
    frame.replan_owed && "a replan is owed",
  ];
}

function changeLine(change, truth) {
  const how = `${episode.branch_names[change.branch]}, ${episode.strategy_names[change.strategy]}`;
  const listed = (sites) => sites.map((c) => names[c]).join(" and ");
  const buried = change.buried_under?.length ? `, buried under ${listed(change.buried_under)}` : "";
  const reasons = (change.spill_reasons ?? []).map((reason) => (reason === "surge" ? `surge onto ${listed(change.surged_onto)}` : words(reason)));
  const spill = change.spilled ? `, spill${reasons.length ? `: ${reasons.join(", ")}` : ""}` : "";
  const outcome = ` (${change.outcome}${buried}${spill})`;
  return [`tick ${change.step}: ${how}, on ${names[change.component]}`, truth && html("span", { class: "true" }, outcome)];
}

function traitLine([name, { lies, risky }]) {
  const traits = [...lies.map((sensor) => `${words(sensor)} lies`), ...risky.map((strategy) => `${strategy} is risky`)];
  return `${name}: ${traits.join(", ") || "no trait"}`;
}

function beliefLines(frame, belief) {
  const open = belief.edges.filter(([i, j]) => !isFound(frame, [i, j])).sort((a, b) => b[2] - a[2]);
  return [
    `${percent(belief.repaired)}: validation would pass now`,
    ...open.slice(0, 3).map(([i, j, chance]) => `${percent(chance)}: ${names[j]} depends on ${names[i]}`),
  ];
}

function verdict() {
  const { report, verdict: { success, checks } } = episode;
  const failed = Object.keys(checks).filter((check) => !checks[check]).map(words);
  return list("verdict", `Verdict: ${success ? "won" : "lost"}`, [
    `${words(report.status)}, with a sparse return of ${report.final_reward.toFixed(3)}`,
    failed.length > 0 && `failed checks: ${failed.join(", ")}`,
  ]);
}

function drawFacts(tick, frame, belief, truth) {
  const changes = episode.changes.filter((change) => change.step < tick);
  const edgeLine = ([i, j]) => `${names[j]} depends on ${names[i]}`;
  const changeList = list("changes", "Changes", changes.map((change) => changeLine(change, truth)));
  show("facts",
    tick === episode.steps.length && verdict(),
    list("standing", "Plan and failures", standing(frame)),
    !episode.mechanisms && changeList,
    belief && list("beliefs", "The posterior also says", beliefLines(frame, belief)),
    truth && [
      list("faults", "Faults", faultsIn(frame).map((f) => `${words(f.kind)} at ${names[f.site]}: ${f.state}${f.seeded ? ", a seed" : ""}`), true),
      has("traits") && list("traits", "Traits", Object.entries(episode.traits).map(traitLine), true),
      list("queue", "Queue", frame.truth.queue.map((hit) => `due at ${hit.due}: ${describe(hit)}`), true),
      list("hidden-edges", "Undocumented edges", episode.undocumented_edges.map(edgeLine), true),
    ],
    episode.mechanisms && changeList, // It grows so long that it would push the rest out of sight.
  );
}
