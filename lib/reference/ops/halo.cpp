#include <numeric>

#include "reference/ops/windows.hpp"

namespace distop::reference {
namespace {

// By dimension, an ordered list of ranges.
using Ranges = std::vector<Range>;
using Region = std::vector<Ranges>;

Index length_of(const Ranges& ranges) {
  Index length = 0;
  for (const Range& range : ranges) length += range.length();
  return length;
}

Dims shape_of(const Region& region) {
  Dims shape;
  for (const Ranges& ranges : region) shape.push_back(length_of(ranges));
  return shape;
}

// A region of x's padded self. The parameters speak of the last `count` dimensions.
Term rimmed(const Problem& problem, const Region& region, int count) {
  const Dims& x = problem.inputs[0];
  Term term;
  for (int d = 0; d < x.size(); ++d) {
    const int entry = d - (x.size() - count);
    const std::string mode = entry < 0 ? "zeros" : problem.params["padding_mode"].word_at(entry);
    Axis& axis = term.axes.emplace_back(Axis{{d, d, none}, {}});
    Index o = 0;
    for (const Range& range : region[d]) {
      for (Index position = range.start; position < range.stop; ++position, ++o) {
        const Index i = padded(position, x[d], mode);
        if (i >= 0) append(axis.runs, {o, i, 0});
      }
    }
  }
  return term;
}

// How many of x's last dimensions the parameters speak of.
int count_covered(const Problem& problem, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (problem.params.has(name) && problem.params[name].list) return problem.params[name].count();
  }
  const int ndim = problem.inputs[0].size();
  return ndim > 2 ? ndim - 2 : ndim;
}

// `widths` are for the last `count` dimensions.
Region widened(Region region, const Param& widths, int count) {
  for (int i = 0; i < count; ++i) {
    for (Range& range : region[region.size() - count + i])
      range = {range.start - widths.integer(i), range.stop + widths.integer_after(i)};
  }
  return region;
}

Multilinear pad(const Problem& problem) {
  const int count = count_covered(problem, {"padding", "padding_mode"});
  Region whole;
  for (const Index extent : problem.inputs[0]) whole.push_back({{0, extent}});
  const Region region = widened(whole, problem.params["padding"], count);
  return {.y = {{shape_of(region)}},
          .terms = {rimmed(problem, region, count)},
          .constant = problem.params["value"].real(),
          .passes = scattered_back};
}

// Which of `parts` balanced parts of n elements has the ith.
Index balanced_owner(Index i, Index n, Index parts) {
  const Index in_longer = n % parts * (n / parts + 1);
  return i < in_longer ? i / (n / parts + 1) : n % parts + (i - in_longer) / (n / parts);
}

// Which part gets the ith of n elements.
Index owner_of(Index i, Index n, const Shard::Part& cut) {
  if (cut.split == "balanced") return balanced_owner(i, n, cut.count);
  if (cut.split == "cyclic") return i / cut.split_count % cut.count;
  if (cut.split == "zigzag") {
    const Index chunk = balanced_owner(i, n, 2 * cut.count);
    return std::min(chunk, 2 * cut.count - 1 - chunk);
  }
  // A plain chunk is a strided one with one group.
  const Index group = ceil_div(n, cut.split_count);
  const Index length = std::min(group, n - i / group * group);
  return i % group / ceil_div(length, cut.count);
}

// The shard's indices of a dimension d that is `length` long, and cut as x's is.
std::vector<Index> cut_anew(const Shard& shard, int d, Index length) {
  std::vector<Index> indices(length);
  std::iota(indices.begin(), indices.end(), 0);
  for (const Shard::Part& cut : shard.parts[d]) {
    std::vector<Index> own;
    for (Index i = 0; i < std::ssize(indices); ++i) {
      if (owner_of(i, std::ssize(indices), cut) == cut.index) own.push_back(indices[i]);
    }
    indices = std::move(own);
  }
  return indices;
}

// Those that meet or touch become one.
Ranges merged(Ranges ranges) {
  std::ranges::sort(ranges, {}, &Range::start);
  Ranges all;
  for (const Range& range : ranges) {
    if (range.empty()) continue;
    if (all.empty() || range.start > all.back().stop) all.push_back(range);
    all.back().stop = std::max(all.back().stop, range.stop);
  }
  return all;
}

Range read_by(const Slide& slide, Range outputs) {
  return {slide.position(outputs.start, 0), slide.position(outputs.stop - 1, slide.size - 1) + 1};
}

Range stretched(Range range, Range other) {
  return {std::min(range.start, other.start), std::max(range.stop, other.stop)};
}

// A block, and all that the windows of its rank's outputs read. The outputs are cut as x is, and
// each piece is stretched; or they are cut anew where they are fewer or more, and several pieces
// are then merged. A rank with no output has no halo.
Region with_windows(const Shard& shard, const Dims& x, const std::vector<Slide>& slides,
                    const Dims& outputs) {
  const int first = x.size() - static_cast<int>(slides.size());
  if (volume(shape_of(shard.ranges).slice(0, first)) == 0) return shard.ranges;
  Region region = shard.ranges;
  for (int d = first; d < x.size(); ++d) {
    const Slide& slide = slides[d - first];
    Ranges& ranges = region[d];
    if (outputs[d - first] == x[d]) {
      if (length_of(ranges) == 0) return shard.ranges;
      for (Range& range : ranges) range = stretched(range, read_by(slide, range));
      continue;
    }
    Ranges own;
    for (const Index i : cut_anew(shard, d, outputs[d - first])) own.push_back({i, i + 1});
    own = merged(own);
    if (own.empty()) return shard.ranges;
    if (own.size() == 1 && ranges.size() == 1) {
      ranges[0] = stretched(ranges[0], read_by(slide, own[0]));
      continue;
    }
    for (const Range& piece : own) ranges.push_back(read_by(slide, piece));
    ranges = merged(ranges);
  }
  return region;
}

Multilinear halo_exchange(const Problem& problem) {
  const Params& params = problem.params;
  const Dims& x = problem.inputs[0];
  const int count = count_covered(
      problem, {"halo", "kernel_size", "stride", "padding", "dilation", "padding_mode"});
  std::vector<Slide> slides;
  Dims outputs;
  if (params.has("kernel_size")) {
    for (int i = 0; i < count; ++i) {
      slides.emplace_back(params, i, params["kernel_size"].integer(i));
      outputs.push_back(slides[i].outputs(x[x.size() - count + i]));
    }
  }
  Multilinear definition{
      .y = {.shapes = {}, .rankwise = true}, .terms = {}, .passes = scattered_back};
  for (const Shard& shard : problem.shards) {
    const Region region = params.has("halo") ? widened(shard.ranges, params["halo"], count)
                                             : with_windows(shard, x, slides, outputs);
    Term term = rimmed(problem, region, count);
    term.arrays[0] = std::ssize(definition.terms);
    definition.terms.push_back(std::move(term));
    definition.y.shapes.push_back(shape_of(region));
  }
  return definition;
}

}  // namespace

Family halo_ops() { return {define("halo_exchange", halo_exchange), define("pad", pad)}; }

}  // namespace distop::reference
