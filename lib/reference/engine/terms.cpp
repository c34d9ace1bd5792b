#include "reference/engine/terms.hpp"

#include <algorithm>

namespace distop::reference {
namespace {

Run clipped(Run run, const Triple& dims, const Boxes& boxes) {
  Range kept{0, run.count};
  for (int role = 0; role < 3; ++role) {
    if (dims[role] == none) continue;
    const Range range = boxes[role].range(static_cast<int>(dims[role]));
    const Index low = range.start - run.at[role];
    const Index high = range.stop - 1 - run.at[role];
    const Index step = run.step[role];
    if (step == 0 && (low > 0 || high < 0)) kept = {};
    if (step > 0) kept = clip({ceil_div(low, step), floor_div(high, step) + 1}, kept);
    if (step < 0) kept = clip({ceil_div(-high, -step), floor_div(-low, -step) + 1}, kept);
  }
  for (int role = 0; role < 3; ++role) run.at[role] += kept.start * run.step[role];
  run.count = kept.length();
  return run;
}

Range reach_of(const Run& run, int role) {
  const Index last = run.at[role] + (run.count - 1) * run.step[role];
  return {std::min(run.at[role], last), std::max(run.at[role], last) + 1};
}

// The indices of y whose taps can meet a's box.
Range tapping(const Axis& axis, const Boxes& boxes) {
  const Range outputs = boxes[0].range(static_cast<int>(axis.dims[0]));
  const Range inputs = boxes[1].range(static_cast<int>(axis.dims[1]));
  Runs taps;
  const auto first_where = [&](auto holds) {
    Range open = outputs;
    while (!open.empty()) {
      const Index middle = open.start + open.length() / 2;
      taps.clear();
      axis.taps(middle, taps);
      open = holds(hull_of(reach_of(taps.front(), 1), reach_of(taps.back(), 1)))
                 ? Range{open.start, middle}
                 : Range{middle + 1, open.stop};
    }
    return open.start;
  };
  return {first_where([&](Range reach) { return reach.stop > inputs.start; }),
          first_where([&](Range reach) { return reach.start >= inputs.stop; })};
}

// With `ends_only`, enough of the runs to tell how far they reach.
template <typename Visit>
void for_each_clipped(const Axis& axis, const Boxes& boxes, bool ends_only, Visit visit) {
  Runs made;
  if (axis.taps) {
    const Range outputs = tapping(axis, boxes);
    const Index step = ends_only ? std::max<Index>(outputs.length() - 1, 1) : 1;
    for (Index output = outputs.start; output < outputs.stop; output += step)
      axis.taps(output, made);
  }
  const Runs& runs = axis.taps ? made : axis.runs;
  for (const Run& whole : runs) {
    if (const Run run = clipped(whole, axis.dims, boxes); run.count > 0) visit(run);
  }
}

std::optional<Boxes> tightened(const Term& term, const Boxes& boxes) {
  Boxes tight = boxes;
  for (const Axis& axis : term.axes) {
    std::array<Range, 3> reach;
    for_each_clipped(axis, boxes, true, [&](const Run& run) {
      for (int role = 0; role < 3; ++role) {
        const Range own = reach_of(run, role);
        reach[role] = reach[role].empty() ? own : hull_of(reach[role], own);
      }
    });
    if (reach[0].empty()) return std::nullopt;
    for (int role = 0; role < 3; ++role) {
      if (axis.dims[role] != none) tight[role].set_range(axis.dims[role], reach[role]);
    }
  }
  return tight;
}

Index size_of(const std::optional<Boxes>& boxes, const Dims& roles) {
  Index size = 0;
  for (const Index role : roles) size += boxes ? volume((*boxes)[role].shape) : 0;
  return size;
}

void walk(std::span<const Runs> axes, const Run& base,
          const std::function<void(const Run&)>& visit) {
  for (Run run : axes[0]) {
    for (int role = 0; role < 3; ++role) run.at[role] += base.at[role];
    run.weight *= base.weight;
    if (axes.size() == 1) {
      visit(run);
      continue;
    }
    for (Index i = 0; i < run.count; ++i) {
      walk(axes.subspan(1), run, visit);
      for (int role = 0; role < 3; ++role) run.at[role] += run.step[role];
    }
  }
}

// Makes `outer` the run of both, if there is one.
bool absorb(Run& outer, Run inner) {
  if (inner.count == 1) std::swap(outer, inner);
  for (int role = 0; role < 3; ++role) {
    if (outer.count > 1 && outer.step[role] != inner.step[role] * inner.count) return false;
  }
  for (int role = 0; role < 3; ++role) outer.at[role] += inner.at[role];
  outer = {outer.at, inner.step, outer.count * inner.count, outer.weight * inner.weight};
  return true;
}

}  // namespace

void append(Runs& runs, const Triple& at, double weight) {
  if (!runs.empty() && runs.back().weight == weight) {
    Run& run = runs.back();
    bool continues = true;
    for (int role = 0; role < 3; ++role) {
      if (run.count == 1) run.step[role] = at[role] - run.at[role];
      continues = continues && at[role] == run.at[role] + run.count * run.step[role];
    }
    if (continues) {
      ++run.count;
      return;
    }
  }
  runs.push_back({at, {}, 1, weight});
}

Axis along(Index count, const Triple& dims, const Triple& first) {
  return {dims, {{first, {1, 1, 1}, count}}};
}

Terms meeting(Terms terms, const Boxes& boxes) {
  for (std::size_t a = 0; terms.size() > 1 && a < terms[0].axes.size(); ++a) {
    for (int role = 0; role < 3 && !terms.empty(); ++role) {
      const Axis& axis = terms[0].axes[a];
      if (axis.runs.size() != 1 || axis.dims[role] == none) continue;
      const Range range = boxes[role].range(static_cast<int>(axis.dims[role]));
      const auto reach = [&](const Term& term) { return reach_of(term.axes[a].runs[0], role); };
      terms = {std::ranges::partition_point(
                   terms, [&](Range r) { return r.stop <= range.start; }, reach),
               terms.end()};
      terms = {terms.begin(), std::ranges::partition_point(
                                  terms, [&](Range r) { return r.start < range.stop; }, reach)};
    }
  }
  return terms;
}

std::optional<Boxes> tightened(Terms terms, const Boxes& boxes) {
  std::optional<Boxes> all;
  for (const Term& term : meeting(terms, boxes)) {
    const std::optional<Boxes> own = tightened(term, boxes);
    if (!own) continue;
    if (!all) all = own;
    for (int role = 0; role < 3; ++role) {
      Box& box = (*all)[role];
      for (int d = 0; d < box.shape.size(); ++d)
        box.set_range(d, hull_of(box.range(d), (*own)[role].range(d)));
    }
  }
  return all;
}

void for_each_piece(Terms terms, const Boxes& boxes, const Dims& cut, const Dims& counted,
                    Index most, const std::function<void(const Boxes&)>& visit) {
  const std::optional<Boxes> tight = tightened(terms, boxes);
  if (!tight) return;
  if (size_of(tight, counted) <= most) return visit(*tight);
  // The cut that leaves the least in the larger half. Outer dimensions keep the runs long, so a
  // later one must be clearly better.
  std::array<Boxes, 2> best;
  Index least = INT64_MAX;
  for (const Index role : cut) {
    for (int d = 0; d < (*tight)[role].shape.size(); ++d) {
      const Range range = (*tight)[role].range(d);
      if (range.length() == 1) continue;
      std::array halves{*tight, *tight};
      halves[0][role].set_range(d, {range.start, range.start + range.length() / 2});
      halves[1][role].set_range(d, {range.start + range.length() / 2, range.stop});
      const Index larger = std::max(size_of(tightened(terms, halves[0]), counted),
                                    size_of(tightened(terms, halves[1]), counted));
      if (larger >= least - least / 20) continue;
      least = larger;
      best = halves;
    }
  }
  if (least == INT64_MAX) return visit(*tight);
  for (const Boxes& half : best) for_each_piece(terms, half, cut, counted, most, visit);
}

double count_triples(Terms terms, const Boxes& boxes) {
  double total = 0;
  for (const Term& term : meeting(terms, boxes)) {
    double triples = 1;
    for (const Axis& axis : term.axes) {
      Index length = 0;
      for_each_clipped(axis, boxes, false, [&](const Run& run) { length += run.count; });
      triples *= static_cast<double>(length);
    }
    total += triples;
  }
  return total;
}

double most_per_element(Terms terms, const Boxes& boxes, int role) {
  double most = 0;
  std::vector<Index> counts;
  for (const Term& term : meeting(terms, boxes)) {
    if (!tightened(term, boxes)) continue;
    double triples = 1;
    for (const Axis& axis : term.axes) {
      const auto d = static_cast<int>(axis.dims[role]);
      counts.assign(d == none ? 1 : boxes[role].shape[d], 0);
      for_each_clipped(axis, boxes, false, [&](const Run& run) {
        for (Index i = 0; i < run.count; ++i)
          ++counts[d == none ? 0 : run.at[role] + i * run.step[role] - boxes[role].start[d]];
      });
      triples *= static_cast<double>(std::ranges::max(counts));
    }
    most = std::max(most, triples);
  }
  return most;
}

void for_each_run(const Term& term, const Boxes& boxes, const Boxes& frames,
                  const std::function<void(const Run&)>& visit) {
  const std::array strides{row_major_strides(frames[0].shape), row_major_strides(frames[1].shape),
                           row_major_strides(frames[2].shape)};
  std::vector<Runs> axes{{Run{.weight = term.weight}}};
  Runs runs;
  for (const Axis& axis : term.axes) {
    runs.clear();
    for_each_clipped(axis, boxes, false, [&](Run run) {
      for (int role = 0; role < 3; ++role) {
        const Index d = axis.dims[role];
        run.at[role] = d == none ? 0 : (run.at[role] - frames[role].start[d]) * strides[role][d];
        run.step[role] = d == none ? 0 : run.step[role] * strides[role][d];
      }
      runs.push_back(run);
    });
    if (runs.empty()) return;
    if (runs.size() > 1 || axes.back().size() > 1 || !absorb(axes.back()[0], runs[0]))
      axes.push_back(runs);
  }
  walk(axes, {}, visit);
}

}  // namespace distop::reference
