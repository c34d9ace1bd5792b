#include "reference/stretches.hpp"

#include <algorithm>

namespace distop::reference {
namespace {

// From the least to the most that an axis adds to the offset of the tensor in `role`.
Range offsets_of(const Axis& axis, int role) {
  std::optional<Range> hull;
  for (const Run& run : axis) {
    const Index end = run.at[role] + (run.count - 1) * run.step[role];
    const Range own{std::min(run.at[role], end), std::max(run.at[role], end) + 1};
    hull = hull ? Range{std::min(hull->start, own.start), std::max(hull->stop, own.stop)} : own;
  }
  return hull.value_or(Range{0, 1});
}

}  // namespace

Stretches::Stretches(const Multilinear::Definition& definition, int result, Fetch fetch,
                     const Precision& precision)
    : role_(result < 0 ? 0 : 1),
      constant_(result < 0 ? definition.constant : 0),
      fetch_(std::move(fetch)),
      precision_(precision) {
  for (const Term& term : definition.terms) {
    if (result >= 0 && term.a != result) continue;
    Walk& walk = walks_.emplace_back(Walk{role_ == 0 ? term.a : -1, {}});
    for (const Axis& axis : term.axes) {
      walk.levels.push_back({&axis, offsets_of(axis, role_), {0, 1}});
      only_moves_ =
          only_moves_ && std::ranges::all_of(axis, [](const Run& run) { return run.weight == 1; });
    }
    // The axes that reach furthest through the result come first, so that they rule out the most.
    std::ranges::stable_sort(walk.levels, std::greater(), [](const Level& level) {
      return level.own.length() <= 1 ? INT64_MAX : level.own.length();
    });
    for (std::size_t i = walk.levels.size() - 1; i > 0; --i) {
      const Level& later = walk.levels[i];
      walk.levels[i - 1].rest = {later.rest.start + later.own.start,
                                 later.rest.stop + later.own.stop - 1};
    }
  }
  fetched_.resize(512);
  fetch_(result < 0 ? 0 : -1, 0, std::ssize(fetched_), fetched_.data());
  texture_ = texture_of(fetched_);
}

void Stretches::evaluate(Range range) {
  range_ = range;
  for (auto* cells : {&values_, &bounds_, &counts_}) cells->assign(range.length(), 0);
  for (const Walk& walk : walks_) add(walk, 0, {}, 1);
  for (Index i = 0; i < range.length(); ++i) {
    if (counts_[i] == 0) values_[i] = constant_;
    const bool exact = counts_[i] == 0 || (counts_[i] == 1 && only_moves_);
    bounds_[i] = exact
                     ? 0
                     : precision_.bound(values_[i], doubt_of_sum(values_[i], std::sqrt(bounds_[i]),
                                                                 counts_[i], texture_));
  }
}

void Stretches::add(const Walk& walk, std::size_t level, Offsets base, double weight) {
  for (const Run& run : *walk.levels[level].axis) {
    // The triples of the run from which the later axes can reach the range.
    const Index start = base[role_] + run.at[role_];
    const Index low = range_.start - (walk.levels[level].rest.stop - 1) - start;
    const Index high = range_.stop - 1 - walk.levels[level].rest.start - start;
    const Index step = run.step[role_];
    Range reaching{0, low <= 0 && high >= 0 ? run.count : 0};
    if (step > 0) reaching = clip({ceil_div(low, step), floor_div(high, step) + 1}, {0, run.count});
    if (step < 0)
      reaching = clip({ceil_div(-high, -step), floor_div(-low, -step) + 1}, {0, run.count});
    for (Index i = reaching.start; i < reaching.stop; ++i) {
      const Offsets at{base[0] + run.at[0] + i * run.step[0], base[1] + run.at[1] + i * run.step[1],
                       0};
      if (level + 1 == walk.levels.size()) {
        add_run(walk.tensor, at, run, reaching.length(), weight * run.weight);
        break;
      }
      add(walk, level + 1, at, weight * run.weight);
    }
  }
}

void Stretches::add_run(int tensor, const Offsets& at, const Run& run, Index count, double weight) {
  const int factor = 1 - role_;
  fetched_.resize(count);
  const Index together = run.step[factor] == 1 ? count : 1;
  for (Index i = 0; i < count; i += together)
    fetch_(tensor, at[factor] + i * run.step[factor], together, &fetched_[i]);
  for (Index i = 0; i < count; ++i) {
    const Index cell = at[role_] + i * run.step[role_] - range_.start;
    const double term = weight * fetched_[i];
    values_[cell] += term;
    bounds_[cell] += term * term;
    counts_[cell] += 1;
  }
}

}  // namespace distop::reference
