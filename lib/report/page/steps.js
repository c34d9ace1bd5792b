const STEP_HEIGHT = 24, EDGE_HEIGHT = 17, MOST_OPERANDS = 12;

const stepName = step => step.name ?? step.out[0];
const withoutHalos = tensor => ({ ...tensor, blocks: tensor.blocks?.map(({ needs, halo, ...block }) => block) });

// With the halos that this step needs, and no other's.
function operandOf(test, step, name) {
  if (!Object.hasOwn(step.windows, name)) return withoutHalos(test.tensors[name]);
  return step.windows[name] ?? test.tensors[name];
}

function tensorSection(test, name, tensor, view) {
  const dtype = tensor.dtype === test.dtype ? "" : ` ${tensor.dtype}`;
  const isWhole = tensor.dims_mapping?.every(axes => [axes].flat().every(axis => axis < 0 || tensor.mesh[axis] === 1));
  const hasHalos = tensor.blocks?.some(block => block.needs);
  const shape = tensor.rankwise ? "rank-wise" : `[${tensor.shape.join(", ")}]`;
  if (isWhole && !hasHalos) {
    const ranks = tensor.mesh.reduce((a, b) => a * b, 1);
    return html("div", { class: "whole" }, section(name, `${shape}${dtype}, ${tensor.partial.length ? "partial" : "whole"} on ${counted(ranks, "rank")}`));
  }
  return section(name, (tensor.mesh_names ? shape + dtype + namedAxes(tensor) : tensor.text + dtype), panels(tensor, view));
}

function movesTable(test, index) {
  const rows = [];
  for (const pass of ["forward", "backward"]) {
    const moves = new Map();  // the hops of one route, and the rounds of a loop, as one
    for (const stage of test.stages[pass].filter(stage => stage.step === index && stage.messages)) {
      const why = stage.why.replace(/ \(\d+ of \d+: \w+\)$/, ""), sum = moves.get(why) ?? { bytes: 0, messages: 0 };
      moves.set(why, { bytes: sum.bytes + stage.bytes, messages: sum.messages + stage.messages });
    }
    for (const [why, { bytes, messages }] of moves) {
      rows.push(html("tr", {}, html("td", { class: `number ${pass}` }, `${pass === "forward" ? "↓" : "↑"} ${bytesText(bytes)}`),
        html("td", {}, why), html("td", { class: "number dim" }, counted(messages, "message"))));
    }
  }
  return rows.length ? html("table", {}, rows) : html("p", { class: "dim" }, "Nothing travels.");
}

// One step's tensors, as one rank has them. `state` has the `step` and the `rank`.
function inspector(test, state) {
  const isChain = test.op === "steps";
  const title = html("h3", {}), content = html("div", {});
  const input = html("input", { type: "number", min: 0, max: test.world_size - 1, oninput: () => input.value && choose(Number(input.value)) });
  const choose = rank => { state.rank = rank; show(); };
  function show() {
    const step = test.steps[state.step];
    const [first, ...others] = [...new Set([...step.in.slice(0, MOST_OPERANDS), ...step.out])].map(name => [name, operandOf(test, step, name)]);
    state.rank ??= test.rank ?? usualRank(first[1]);
    input.value = state.rank;
    const view = { rank: state.rank, choose, size: [474, 220], panels: isChain ? 2 : 8 };
    const operands = step.in.length > MOST_OPERANDS ? [...step.in.slice(0, MOST_OPERANDS), "..."] : step.in;
    title.replaceChildren(`${isChain ? `Step ${state.step}: ` : ""}${step.out.join(", ")} = ${step.op}(${operands.join(", ")})`);
    content.replaceChildren(html("div", {}, movesTable(test, state.step),
      html("div", { class: "row" }, tensorSection(test, ...first, view), html("div", { style: "align-self: end" }, rankFigure(...first, state.rank))),
      html("div", { class: "row" }, others.map(each => tensorSection(test, ...each, { ...view, size: isChain ? [225, 100] : [300, 180] })))));
  }
  show();
  const canChoose = Object.values(test.tensors).some(tensor => tensor.blocks?.length > 1);
  const element = html("div", { class: "inspector" }, html("header", {}, title, canChoose && html("label", {}, "rank ", input)), content);
  return { element, show };
}

// A line from each step to those that read its result. One that passes other steps gets a lane of its own.
function flowLines(steps, middles, height) {
  const picture = drawing(66, height), x = 56, makers = new Map(), links = [];
  for (const [to, step] of steps.entries()) {
    for (const name of new Set(step.in)) if (makers.has(name)) links.push([makers.get(name), to]);
    for (const name of step.out) makers.set(name, to);
  }
  const lanes = [];
  for (const [from, to] of links.sort((a, b) => (a[1] - a[0]) - (b[1] - b[0]))) {
    let path = `M${x} ${middles[from]}V${middles[to]}`;
    if (to > from + 1) {
      let lane = lanes.findIndex(taken => taken.every(([a, b]) => b <= from || a >= to));
      if (lane < 0) lane = lanes.push([]) - 1;
      lanes[lane].push([from, to]);
      const left = x - 16 - 9 * (lane % 5);
      path = `M${x} ${middles[from]}H${left + 8}q-8 0 -8 8V${middles[to] - 8}q0 8 8 8H${x}`;
    }
    picture.append(svg("path", { class: "link", d: path, "data-to": to }));
  }
  for (const [index, y] of middles.entries()) {
    picture.append(svg("circle", { cx: x, cy: y, r: 4, fill: bytesSent(steps[index].traffic) ? "#1f5fb8" : "#fff", stroke: "#5b6475" }));
  }
  return picture;
}

function chain(test) {
  const slowest = largest(test.steps.map(step => step.estimate.step_ms));
  const busiest = largest(test.steps.flatMap(({ traffic }) => [traffic.forward.bytes, traffic.backward.bytes]));
  const state = { step: test.first_failed_step ?? test.steps.findIndex(step => step.estimate.step_ms === slowest) };
  const detail = inspector(test, state), rows = [], buttons = [], middles = [];
  const mark = () => {
    for (const [i, button] of buttons.entries()) button.classList.toggle("chosen", i === state.step);
    for (const link of lines.querySelectorAll(".link")) link.classList.toggle("chosen", link.dataset.to === `${state.step}`);
  };
  const choose = index => {
    state.step = index;
    mark();
    detail.show();
  };
  let height = 0;
  const addRow = (row, rowHeight) => {
    row.style.height = `${rowHeight}px`;
    height += rowHeight;
    rows.push(row);
  };
  const sent = (pass, arrow, { bytes }) => html("span", { class: pass }, bytes > 0 && [`${arrow} ${bytesText(bytes)} `, bar(bytes, busiest, 76)]);
  for (const [index, step] of test.steps.entries()) {
    if (bytesSent(step.traffic)) {
      const halo = step.halo?.map((width, d) => width && `${width} in dim ${d}`).filter(Boolean).join(", ");
      addRow(html("div", { class: "edge" }, html("span", {}), sent("forward", "↓", step.traffic.forward), sent("backward", "↑", step.traffic.backward),
        halo && note(`halo ${halo}`)), EDGE_HEIGHT);
    }
    const shape = test.tensors[step.out[0]].text, hasOwnName = stepName(step) !== `${step.op}_${index}`;
    buttons.push(html("button", { class: index === test.first_failed_step ? "step wrong" : "step", onclick: () => choose(index) },
      note(`${index}`), html("span", { title: stepName(step) }, html("b", {}, step.op), " ", hasOwnName && stepName(step)), html("span", { title: shape }, shape),
      html("span", { class: "number dim" }, msText(step.estimate.step_ms)), html("span", {}, bar(step.estimate.step_ms, slowest, 56))));
    middles.push(height + STEP_HEIGHT / 2);
    addRow(buttons.at(-1), STEP_HEIGHT);
  }
  const lines = flowLines(test.steps, middles, height);
  mark();
  const legend = html("p", { class: "dim" }, "Bytes that a step sends ", html("span", { class: "forward" }, "↓ forward"), " and ",
    html("span", { class: "backward" }, "↑ backward"), " stand above it. Click a step, or a rank's block.", html("br", {}), "n/p is a dimension of length n that is cut by p, and xN is N replicas.");
  return html("div", { class: "chain" }, html("div", {}, legend, html("div", { class: "steps" }, lines, rows)), detail.element);
}
