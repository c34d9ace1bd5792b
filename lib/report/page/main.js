const byId = id => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const PAGE = 200;

function figures(test) {
  const { forward, backward } = test.traffic;
  const all = [[msText(test.estimate.step_ms), "estimated step"], test.timing && [msText(test.timing.step_ms), "measured"],
    [bytesText(forward.bytes), `forward, in ${counted(forward.messages, "message")}`], [bytesText(backward.bytes), `backward, in ${counted(backward.messages, "message")}`],
    [bytesText(test.load.peak_bytes.max), "peak memory of a rank"], [test.estimate.imbalance.toFixed(2), "busiest rank to the mean"]];
  return html("div", { class: "figures" }, all.filter(Boolean).map(([value, label]) => html("div", {}, html("b", {}, value), note(label))));
}

function errorMaps(test) {
  const maps = html("div", { class: "row" });
  for (const check of (test.checks ?? []).filter(check => check.samples)) {
    const own = test.tensors[check.tensor], of = test.tensors[check.tensor.slice(1)], tensor = own ?? of.grad ?? of;
    if (!tensor.rankwise) maps.append(section(`Errors in ${check.tensor}`, "in red", panels(tensor, { size: [300, 220] }, check.samples)));
  }
  return maps;
}

function body(test) {
  const lines = [test.error?.message, test.reason, test.status === "xfailed" && `expected to fail: ${test.xfail}`, ...test.lines,
    ...(test.warnings ?? []).map(w => `warning: ${w}`), test.repro && `rerun: ${test.repro}`].filter(Boolean);
  const parts = [lines.length && html("pre", {}, lines.join("\n")), errorMaps(test)];
  if (test.steps) {
    parts.push(figures(test), test.op === "steps" ? chain(test) : inspector(test, { step: 0 }).element);
  } else {
    parts.push(html("div", { class: "row" }, Object.entries(test.tensors ?? {}).map(each => tensorSection(test, ...each, { size: [300, 220] }))));
  }
  if (test.matrix?.length) parts.push(section("Traffic", "between each pair of ranks", matrix(test)));
  return parts.filter(Boolean);
}

function entry(test, isOpen) {
  const about = [test.op === "steps" && test.steps ? counted(test.steps.length, "step") : test.op, test.dtype, test.world_size && counted(test.world_size, "rank"),
    test.inconclusive?.length && "inconclusive", `${test.seconds.toFixed(2)} s`].filter(Boolean).join(" · ");
  return unfolding(html("summary", {}, badge(test), test.name, " ", note(about)), () => body(test), isOpen);
}

const order = ["failed", "error", "xfailed", "skipped", "passed"];
const sorted = [...report.cases].sort((a, b) => order.indexOf(a.status) - order.indexOf(b.status));
let matching = [];
function showMore() {
  const shown = byId("cases").children.length;
  byId("cases").append(...matching.slice(shown, shown + PAGE).map((test, i) => entry(test, shown + i === 0)));
  byId("more").hidden = shown + PAGE >= matching.length;
  byId("more").textContent = `Show more (${matching.length - shown - PAGE} left)`;
}
function filter() {
  const text = byId("search").value.toLowerCase(), status = byId("status").value;
  matching = sorted.filter(test => (!status || test.status === status) && `${test.name} ${test.op}`.toLowerCase().includes(text));
  byId("cases").replaceChildren();
  showMore();
}
function showOnly(test) {
  byId("search").value = test.name;
  byId("status").value = "";
  filter();
}

const { passed, failed, errors, skipped, ...more } = report.summary;
byId("totals").textContent = [`${passed} passed, ${failed} failed, ${counted(errors, "error")}, ${skipped} skipped` + Object.entries(more).map(([word, count]) => `; ${count} ${word}`).join(""),
  report.command + (report.device ? ` on ${report.backend} (${report.device})` : "") + (report.environment ? ` with ${report.environment.join(" ")}` : ""),
  `distop ${report.distop_version}`, report.date, `seed ${report.seed}`].join(" · ");
byId("warning").textContent = report.complete ? "" : `The run is incomplete: ${report.incomplete}`;
byId("overview").append(...report.baseline ? [changes(report.baseline)] : [], ...comparisons(report.cases, showOnly));
byId("search").addEventListener("input", filter);
byId("status").addEventListener("change", filter);
byId("more").addEventListener("click", showMore);
filter();
