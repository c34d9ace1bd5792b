// One rank's block, with its halo around it. A halo is often a hundredth of its block, so this is not to scale.

// The ranges within the tensor that [start, stop) stands for, and whether some of it is padding.
function sourcesOf(tensor, d, [start, stop]) {
  const length = tensor.shape[d], wraps = tensor.wrapped.includes(d);
  const shifts = wraps ? [-length, 0, length] : [0];
  const inside = shifts.map(shift => [Math.max(start + shift, 0), Math.min(stop + shift, length)]).filter(([a, b]) => a < b);
  return { inside, isPadded: !wraps && (start < 0 || stop > length) };
}

// Of a part of a block's halo, which has a range in some dimensions and is like the block in the others.
function ownersOf(tensor, block, part) {
  const sources = every(tensor.shape).map(d => part.has(d) ? sourcesOf(tensor, d, part.get(d)) : { inside: runsOf(block, d) });
  const overlaps = place => sources.every(({ inside }, d) =>
    runsOf(place, d).some(([start, stop]) => inside.some(([a, b]) => Math.max(a, start) < Math.min(b, stop))));
  const places = placesOf(tensor.blocks), replica = places.find(place => place.holders.includes(block.rank)).holders.indexOf(block.rank);
  return { ranks: places.filter(overlaps).map(place => place.holders[replica] ?? place.rank), isPadded: sources.some(each => each.isPadded) };
}

function rankFigure(name, tensor, rank) {
  const block = tensor.blocks?.find(block => block.rank === rank);
  if (tensor.rankwise || !tensor.blocks || !tensor.shape.length) return null;
  if (!block || (isEmpty(block) && !block.needs)) return html("p", { class: "dim" }, `Rank ${rank} holds nothing of ${name}.`);
  const all = every(tensor.shape), hasHalo = d => block.halo?.[d].some(Boolean);
  const { dims } = shownDims(tensor.shape, tensor.blocks);
  const shown = [...all.filter(d => dims.includes(d) && !hasHalo(d)), ...all.filter(hasHalo)].slice(-2).sort();
  const [down, across] = shown.length === 2 ? shown : [undefined, shown[0]];
  // Before, within and after the block: where each is drawn, and what it covers.
  const bands = (d, thickness, middle) => {
    const [before, after] = d === undefined || !block.halo ? [0, 0] : block.halo[d];
    const start = block.start?.[d] ?? 0, stop = start + (block.shape[d] ?? 0), at = before ? thickness : 0;
    return [before && { at: 0, size: thickness, width: before, range: [start - before, start] }, { at, size: middle },
      after && { at: at + middle, size: thickness, width: after, range: [stop, stop + after] }].filter(Boolean);
  };
  const rows = bands(down, 34, block.halo ? 110 : 76), columns = bands(across, 88, 304);
  const picture = drawing(columns.at(-1).at + columns.at(-1).size, rows.at(-1).at + rows.at(-1).size);
  const draw = (row, column, fill, lines) => {
    picture.append(svg("rect", { x: column.at + 1, y: row.at + 1, width: column.size - 2, height: row.size - 2, rx: 3, fill }));
    for (const [i, [text, style]] of lines.entries()) {
      picture.append(svg("text", { class: style, x: column.at + column.size / 2, y: row.at + row.size / 2 + 19 * (i - (lines.length - 1) / 2) }, text));
    }
  };
  for (const row of rows) for (const column of columns) {
    const part = new Map([[down, row.range], [across, column.range]].filter(([, range]) => range));
    if (part.size === 0) {
      draw(row, column, colour(rank, 76), [[`rank ${rank}`, "strong"], [block.shape.join(" × "), "large"], [`[${ranges(block, all)}]`, ""]]);
      continue;
    }
    const { ranks, isPadded } = ownersOf(tensor, block, part);
    const from = [ranks.length && `rank ${holdersText(ranks)}`, isPadded && "padding"].filter(Boolean).join(", ") || "other ranks";
    let lines = [from];
    if (!column.range) lines = [`${row.width} along dim ${down}: ${from}`];
    if (!row.range) lines = [`${column.width} along`, `dim ${across}:`, from];
    draw(row, column, ranks.length ? colour(ranks[0], 88) : "#dfe3ea", lines.map(line => [line, "large"]));
  }
  const others = all.filter(d => hasHalo(d) && !shown.includes(d)).map(d => ` Along dim ${d} its halo is ${block.halo[d].join(" and ")}.`);
  const reads = block.needs && !isEmpty(block.needs) ? `reads [${ranges(block.needs, all)}]. Not to scale.` : "reads nothing.";
  return html("figure", {}, picture, html("figcaption", {}, `Rank ${rank}'s block of ${name}` + (block.needs ? `. It ${reads}` : "") + others.join("")));
}

// One with the most halo, since it has the most to show.
function usualRank(tensor) {
  const sides = block => block.halo?.flat().filter((width, i) => width > block.padding.flat()[i]).length ?? 0;
  return (tensor?.blocks ?? []).reduce((best, block) => sides(block) > sides(best) ? block : best, tensor?.blocks?.[0])?.rank ?? 0;
}
