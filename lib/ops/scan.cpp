#include "ops/families.hpp"

// A scan leaves x where it is. Each piece of the axis has one total in each row. The rows of totals
// are shared out among the ranks and scanned, and each piece gets back the sum that it starts from.
namespace distop {
namespace {

// One element for each piece, in their order along the axis.
Layout by_pieces(Layout layout, int axis) {
  Cut& cut = layout.cuts[axis];
  std::vector<Index> starts;
  for (const Span& span : cut.spans) {
    require_few_ranges(std::ssize(starts) + span.count_ranges());
    span.for_each_range([&](Range range) { starts.push_back(range.start); });
  }
  std::ranges::sort(starts);
  const auto number_of = [&](Index start) {
    return std::ranges::lower_bound(starts, start) - starts.begin();
  };
  for (Span& span : cut.spans) {
    std::vector<Pattern> pieces;
    span.for_each_range([&](Range range) { pieces.push_back({number_of(range.start), 1}); });
    span = Span(pieces, number_of(span.first()));
  }
  layout.shape[axis] = std::ssize(starts);
  return layout;
}

// The same, with whole rows on each rank.
Layout by_rows(const Layout& usual, int axis) {
  Layout layout = by_pieces(usual, axis);
  const Cut along = layout.cuts[axis];
  if (along.spans.size() == 1) return layout;
  if (layout.shape.size() == 1) {
    std::vector<Index> sizes(along.spans.size());
    sizes[0] = layout.shape[axis];
    layout.cuts[axis] = cut_by_sizes(along.axes, sizes);
    return layout;
  }
  int longest = axis == 0 ? 1 : 0;
  for (int d = 0; d < layout.shape.size(); ++d) {
    if (d != axis && layout.cuts[d].longest() > layout.cuts[longest].longest()) longest = d;
  }
  layout.cuts[axis] = uncut(layout.shape[axis]);
  layout.cuts[longest] =
      cut_further(layout.cuts[longest], layout.mesh, along.axes, {Split::balanced});
  layout.cuts[longest].splits.clear();
  return layout;
}

// No piece starts from a sum that has the total of the one that the scan reaches last.
Range needed_totals(Index count, Towards towards) {
  return towards == Towards::end ? Range{0, count - 1} : Range{1, count};
}

Layout needed_by_rows(const Layout& usual, int axis, Towards towards) {
  Layout layout = by_rows(usual, axis);
  if (usual.cuts[axis].spans.size() == 1) return layout;
  for (Span& span : layout.cuts[axis].spans) {
    if (!span.empty()) span = Span(needed_totals(layout.shape[axis], towards));
  }
  return layout;
}

View places_of(const View& view, int axis, Range places) {
  return view.narrowed(axis, {view.origin[axis] + places.start, view.origin[axis] + places.stop});
}

// Equal pieces go in one call, with one dimension for the pieces and the next for their elements.
struct EqualPieces {
  int axis;
  Pattern pattern;
  Index first_element;
  Index first_piece;

  View elements_of(const View& view) const {
    return places_of(view, axis, {first_element, first_element + pattern.held()})
        .unflattened(axis, {pattern.repeats, pattern.length});
  }
  View statistics_of(const View& view) const {
    return places_of(view, axis, {first_piece, first_piece + pattern.repeats})
        .unflattened(axis, {pattern.repeats, 1});
  }
};

std::vector<EqualPieces> pieces_along(int axis, const Call& call) {
  std::vector<EqualPieces> all;
  const Span span = call.loops.span(axis);
  Index elements = 0;
  Index pieces = 0;
  for (const Pattern& pattern : span.patterns()) {
    all.push_back({axis, pattern, elements, pieces});
    elements += pattern.held();
    pieces += pattern.repeats;
  }
  return all;
}

// Each piece gets the sum of the totals that the scan passes before it.
void sum_earlier_totals(const Call& call, int axis, Towards towards) {
  const View& totals = call.reads[0];
  const View& starts = call.writes[0];
  const Index count = starts.shape[axis];
  if (starts.size() == 0) return;
  const bool ascends = towards == Towards::end;
  const View first = places_of(starts, axis, ascends ? Range{0, 1} : Range{count - 1, count});
  fill(call.backend, first, 0);
  if (count == 1) return;
  scan(call.backend, totals.narrowed(axis, needed_totals(count, towards)), first,
       places_of(starts, axis, ascends ? Range{1, count} : Range{0, count - 1}), axis, towards);
}

std::vector<Kernel> scan_kernels(Op& op, int axis, Slot from, Slot to, Towards towards) {
  const auto pieces = [axis](Layout layout) { return by_pieces(std::move(layout), axis); };
  const auto rows = [axis](const Layout& layout) { return by_rows(layout, axis); };
  const auto needed = [=](const Layout& layout) { return needed_by_rows(layout, axis, towards); };
  const int totals = op.add_statistic("pieces' totals", Operand::along_all(op.loops));
  const int starts = op.add_statistic("sums before each piece", Operand::along_all(op.loops));
  op.operands[totals].arrangement = {.dim = axis, .as_written = pieces, .as_read = needed};
  op.operands[starts].arrangement = {.dim = axis, .as_written = rows, .as_read = pieces};
  const auto add_up = [axis](const Call& call) {
    for (const EqualPieces& each : pieces_along(axis, call)) {
      map(call.backend, Formula::identity, each.statistics_of(call.writes[0]),
          {each.elements_of(call.reads[0])});
    }
  };
  const auto scan_totals = [=](const Call& call) { sum_earlier_totals(call, axis, towards); };
  const auto scan_pieces = [=](const Call& call) {
    for (const EqualPieces& each : pieces_along(axis, call)) {
      scan(call.backend, each.elements_of(call.reads[0]), each.statistics_of(call.reads[1]),
           each.elements_of(call.writes[0]), axis + 1, towards);
    }
  };
  return {{.name = "add up each piece", .reads = {from}, .writes = {totals}, .run = add_up},
          {.name = "scan the totals",
           .reads = {totals},
           .writes = {starts},
           .run = scan_totals,
           .flops = 0},
          {.name = "scan each piece", .reads = {from, starts}, .writes = {to}, .run = scan_pieces}};
}

Op describe_cumsum(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0, 1);
  const int axis = axis_of(request.params, "axis", op.loops.size());
  const int x = op.add(Operand::along_all(op.loops));
  const int y = op.add(Operand::along_all(op.loops));
  op.forward = scan_kernels(op, axis, x, y, Towards::end);
  op.backward = scan_kernels(op, axis, grad(y), grad(x), Towards::start);
  return op;
}

}  // namespace

Family scan_ops() {
  return {{.name = "cumsum",
           .summary = "the running sums along an axis",
           .params = {{"axis", ParamKind::axis, "-1", "the dimension to sum along"}},
           .signature = always({"x"}),
           .describe = describe_cumsum,
           .example = R"("inputs": {"x": {"shape": [4, 10], "partition": [1, 3]}})",
           .takes = Takes::numbers,
           .yields_to_plugins = true}};
}

}  // namespace distop
