const MOST_COMPARED = 100, MOST_OPEN = 3;

// The cases of a sweep or a search, side by side. A click on one calls `open`.
function comparison(name, tests, isOpen, open) {
  const time = test => test.timing?.step_ms ?? test.estimate?.step_ms ?? Infinity;
  const shown = tests.length > MOST_COMPARED ? [...tests].sort((a, b) => time(a) - time(b) || 0).slice(0, MOST_COMPARED) : tests;
  const columns = [["estimate", test => test.estimate?.step_ms, msText], ["measured", test => test.timing?.step_ms, msText],
    ["sent", test => test.traffic && bytesSent(test.traffic), bytesText], ["peak memory", test => test.load?.peak_bytes.max, bytesText]]
    .map(([title, value, text]) => ({ title, value, text, values: shown.map(value).filter(each => each !== undefined) }))
    .filter(column => column.values.length);
  const cells = (test, { value, text, values }) => {
    const own = value(test), isBest = values.every(other => own <= other);
    return [html("td", { class: isBest ? "number best" : "number" }, own !== undefined && text(own)), html("td", { width: 130 }, bar(own, largest(values), 120))];
  };
  const isPartial = test => test.steps?.at(-1).out.some(name => test.tensors[name].shape?.some(length => length > 1) && test.tensors[name].partial.some(axis => test.tensors[name].mesh[axis] > 1));
  const row = test => html("tr", { onclick: () => open(test) }, html("td", {}, test.name.slice(name.length).replace(/^ \[(.*)\]$/, "$1")),
    html("td", { class: "number" }, `${test.world_size ?? ""}`), ...columns.map(column => cells(test, column)),
    html("td", { class: "number" }, test.estimate?.imbalance.toFixed(2)), html("td", {}, test.status !== "passed" && badge(test), isPartial(test) && note("left partial")));
  const heads = [["case", ""], ["ranks", "number"], ...columns.flatMap(({ title }) => [[title, "number"], ["", ""]]), ["imbalance", "number"]];
  let about = counted(tests.length, "case") + (shown.length < tests.length ? `, of which the fastest ${shown.length}` : "");
  const { search } = tests[0];
  if (search) about = `the best of ${counted(search.tried, "partition")}` + (search.beyond_memory ? `; ${search.beyond_memory} need too much memory` : "");
  const table = () => [html("table", { class: "comparison" },
    html("thead", {}, html("tr", {}, heads.map(([title, style]) => html("th", { class: style }, title)))), html("tbody", {}, shown.map(row)))];
  return unfolding(html("summary", {}, html("b", {}, name), " ", note(about)), table, isOpen);
}

function comparisons(tests, open) {
  const sweeps = new Map();
  for (const test of tests.filter(test => test.sweep)) {
    if (!sweeps.has(test.sweep)) sweeps.set(test.sweep, []);
    sweeps.get(test.sweep).push(test);
  }
  // In a run that went wrong, the failures come first.
  const isQuiet = tests.every(test => !["failed", "error"].includes(test.status)) || report.command === "plan";
  return [...sweeps].filter(([, own]) => own.length > 1 || own[0].search).slice(0, MOST_COMPARED)
    .map(([name, own]) => comparison(name, own, isQuiet && sweeps.size <= MOST_OPEN, open));
}

function changes({ file, new_failures, known_failures, fixed, sends_more }) {
  const lines = [...new_failures.map(name => `newly fails  ${name}`), ...fixed.map(name => `fixed        ${name}`),
    ...sends_more.map(({ name, before, after }) => `sends more   ${name}: from ${before.bytes} to ${after.bytes} bytes, and from ${before.messages} to ${after.messages} messages`)];
  const about = `${new_failures.length} newly failing, ${known_failures.length} failing as before, ${fixed.length} fixed, ${sends_more.length} sending more`;
  return unfolding(html("summary", {}, html("b", {}, `Against ${file}`), " ", note(about)), () => lines.length ? [html("pre", {}, lines.join("\n"))] : [], lines.length <= 20);
}
