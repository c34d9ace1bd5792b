const MOST_PANELS = 24, MOST_RUNS = 32, MOST_HALOS = 16;

// Along one dimension, as [start, stop, share]. Runs too many to list are drawn as one, of which the rank holds a share.
function runsOf(block, d) {
  if (d === undefined) return [[0, 1, 1]];
  if (block.pieces) return block.pieces[d].map(([start, stop]) => [start, stop, 1]);
  if (block.patterns) return block.patterns[d].map(p => [p.start, p.start + (p.repeats - 1) * p.period + p.length, p.repeats > 1 ? p.length / p.period : 1]);
  const start = block.start?.[d] ?? 0;
  return [[start, start + block.shape[d], 1]];
}
function runsText(runs) {
  const words = runs.map(([start, stop, share]) => `${start}:${stop}` + (share < 1 ? ` (1 in ${Math.round(1 / share)})` : ""));
  return (words.length > 4 ? [words[0], words[1], "...", words.at(-1)] : words).join("+");
}
const ranges = (block, dims) => dims.map(d => runsText(runsOf(block, d))).join(", ");

// The picture shows two dimensions: those that are cut, the last ones first, and then those with a halo.
function shownDims(shape, blocks) {
  const cut = every(shape).filter(d => blocks.some(block => block.shape[d] !== shape[d]));
  const others = every(shape).filter(d => !cut.includes(d));
  const worth = d => (shape[d] > 1) + blocks.some(block => block.halo?.[d].some(Boolean));
  const order = [...others.sort((a, b) => worth(a) - worth(b)), ...cut];
  return { cut, dims: order.slice(-2).sort() };
}

const isEmpty = box => box.shape.includes(0);

// Ranks that hold the same elements, as replicas or as summands, are drawn once.
function placesOf(blocks) {
  const places = new Map();
  for (const block of blocks.filter(block => !isEmpty(block) || block.needs)) {
    const key = JSON.stringify([block.start ?? block.pieces ?? block.patterns, block.shape, isEmpty(block) && block.rank]);
    if (!places.has(key)) places.set(key, { ...block, holders: [] });
    places.get(key).holders.push(block.rank);
  }
  return [...places.values()];
}
const holdersText = holders => holders.length <= 4 ? holders.join(",") : `${holders[0]} +${holders.length - 1}`;

// `view` has the chosen `rank`, a function to `choose` another, and the picture's largest `size`.
function panel(shape, places, dims, errors, caption, view) {
  const [down, across] = dims.length === 2 ? dims : [undefined, dims[0]];
  const isChosen = place => place.holders.includes(view.rank);
  const boxes = [{ shape }, ...places.flatMap(place => place.needs ? [place, place.needs] : [place])];
  const scale = (d, size) => {
    const runs = boxes.flatMap(box => runsOf(box, d));
    const low = -largest(runs.map(run => -run[0])), high = largest(runs.map(run => run[1]));
    return value => 3 + (value - low) / Math.max(high - low, 1) * size;
  };
  const length = d => d === undefined ? 1 : shape[d];
  const width = Math.min(view.size[0], Math.max(70, 26 * length(across))), height = Math.min(view.size[1], Math.max(30, 22 * length(down)));
  const x = scale(across, width), y = scale(down, height);
  // One for each piece of a block. With too many, they would be too small to see.
  const drawn = (box, d) => {
    const runs = runsOf(box, d);
    return runs.length <= MOST_RUNS ? runs : [[runs[0][0], runs.at(-1)[1], box.shape[d] / (runs.at(-1)[1] - runs[0][0])]];
  };
  const areas = box => drawn(box, down).flatMap(rows => drawn(box, across).map(columns =>
    ({ left: x(columns[0]), right: x(columns[1]), top: y(rows[0]), bottom: y(rows[1]), share: rows[2] * columns[2] })));
  const rects = (box, attributes, inset = 0) => areas(box).map(({ left, right, top, bottom, share }) =>
    svg("rect", { x: left + inset, y: top + inset, width: Math.max(right - left - 2 * inset, 2), height: Math.max(bottom - top - 2 * inset, 2), opacity: share, ...attributes }));
  const picture = drawing(width + 6, height + 6);
  picture.append(...rects({ shape }, { fill: "none", stroke: "#c9d0dc" }));
  const filled = places.filter(place => !isEmpty(place));
  const reading = places.filter(place => place.needs && !isEmpty(place.needs));
  for (const place of reading) picture.append(...rects(place.needs, { fill: "#dfe3ea" }));
  for (const place of filled) {
    const about = `rank ${holdersText(place.holders)}: [${ranges(place, every(shape))}]` + (place.needs ? `\nneeds [${ranges(place.needs, every(shape))}]` : "");
    for (const area of rects(place, { class: "block", fill: colour(place.rank, 85), stroke: "#fff", onclick: () => view.choose?.(place.rank) })) {
      area.append(svg("title", {}, about));
      picture.append(area);
    }
  }
  for (const place of reading.filter(place => reading.length <= MOST_HALOS || isChosen(place))) {
    picture.append(...rects(place.needs, { class: "halo", stroke: colour(place.rank, 38) }, place.rank % 3));
  }
  for (const place of filled.filter(isChosen)) picture.append(...rects(place, { class: "chosen-block" }));
  for (const index of errors) picture.append(...rects({ start: index, shape: index.map(() => 1) }, { fill: "#d11a0f", "fill-opacity": .75 }));
  const longest = largest(filled.map(place => holdersText(place.holders).length));
  for (const place of filled) {
    for (const { left, right, top, bottom, share } of areas(place)) {
      const fits = share === 1 && right - left >= 6.5 * longest + 2 && bottom - top >= 11;
      if (fits) picture.append(svg("text", { x: (left + right) / 2, y: (top + bottom) / 2 }, holdersText(place.holders)));
    }
  }
  return html("figure", {}, picture, html("figcaption", {}, caption, reading.length > 0 && "; dashed: what a rank reads"));
}

// A further dimension that is cut gives each of its parts a panel. The chosen rank's is always shown.
function panels(tensor, view, errors = []) {
  if (!tensor.blocks) return html("div", { class: "dim" }, "Too many ranks to draw. --rank shows one.");
  const most = (tensor.rankwise ? 8 : view.panels) ?? MOST_PANELS, row = html("div", { class: "row" });
  const someOf = (all, isChosen) => {
    if (all.length > most) row.append(html("div", { class: "dim", style: "order: 1" }, `and ${all.length - most} more`));
    return all.filter((each, i) => i < most - 1 || isChosen(each) || (i === most - 1 && !all.slice(most).some(isChosen)));
  };
  if (tensor.rankwise) {
    for (const { rank, shape } of someOf(tensor.blocks, block => block.rank === view.rank)) {
      row.append(panel(shape, [{ rank, shape, holders: [rank] }], every(shape).slice(-2), [], `rank ${rank}: [${shape}]`, view));
    }
    return row;
  }
  const { cut, dims } = shownDims(tensor.shape, tensor.blocks), hidden = cut.filter(d => !dims.includes(d));
  const groups = new Map();
  for (const place of placesOf(tensor.blocks)) {
    const key = hidden.map(d => `dim ${d}: ${ranges(place, [d])}`).join(", ");
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(place);
  }
  const axes = dims.length ? `dim ${dims.join(" × dim ")}` : "scalar";
  const size = groups.size > 1 ? view.size.map(length => Math.min(length, 225)) : view.size;
  for (const [key, places] of someOf([...groups], ([, places]) => places.some(place => place.holders.includes(view.rank)))) {
    const within = index => hidden.every(d => runsOf(places[0], d).some(([start, stop]) => index[d] >= start && index[d] < stop));
    row.append(panel(tensor.shape, places, dims, errors.filter(within), key ? `${axes}, at ${key}` : axes, { ...view, size }));
  }
  const empty = tensor.blocks.filter(isEmpty).map(block => block.rank);
  if (empty.length) row.append(html("div", { class: "dim" }, `empty on rank ${holdersText(empty)}`));
  return row;
}

function namedAxes(tensor) {
  const names = tensor.mesh_names;
  if (!names) return "";
  const cuts = (tensor.dims_mapping ?? []).map((axes, d) => axes === -1 ? "" : `, dim ${d} by ${[axes].flat().map(axis => names[axis]).join(" then ")}`);
  const partial = tensor.partial?.length ? `, partial on ${tensor.partial.map(axis => names[axis]).join(" and ")}` : "";
  return ` on {${names.map((name, axis) => `${name}: ${tensor.mesh[axis]}`).join(", ")}}${cuts.join("")}${partial}`;
}

function matrix(test) {
  const cell = Math.max(1, Math.min(22, Math.floor(440 / test.world_size))), size = cell * test.world_size;
  const most = test.matrix.reduce((a, entry) => Math.max(a, entry[2]), 1);
  const picture = drawing(size + 22, size + 22);
  picture.append(svg("rect", { x: 20, y: 20, width: size, height: size, fill: "#f4f6f9" }));
  for (let rank = 0; cell >= 14 && rank < test.world_size; rank++) {
    const middle = 20 + (rank + .5) * cell;
    picture.append(svg("text", { x: middle, y: 10 }, `${rank}`), svg("text", { x: 10, y: middle }, `${rank}`));
  }
  for (const [from, to, bytes] of test.matrix) {
    picture.append(svg("rect", { x: 20 + to * cell, y: 20 + from * cell, width: cell, height: cell, fill: "#1f4fa8", "fill-opacity": .2 + .8 * bytes / most },
      svg("title", {}, `rank ${from} to rank ${to}: ${bytes} bytes`)));
  }
  return html("figure", {}, picture, html("figcaption", {}, `rows send to columns, both passes; the darkest is ${bytesText(most)}`));
}
