#include "reference/ops/shapes.hpp"
#include "reference/ops/windows.hpp"

namespace distop::reference {
namespace {

// A box of x's padded self.
Term rimmed(const Dims& x, const Box& box, const std::string& mode) {
  Term term;
  for (int d = 0; d < x.size(); ++d) {
    Axis& axis = term.axes.emplace_back(Axis{{d, d, none}, {}});
    for (Index o = 0; o < box.shape[d]; ++o) {
      const Index i = padded(box.start[d] + o, x[d], mode);
      if (i >= 0) append(axis.runs, {o, i, 0});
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
Box widened(Box box, const Param& widths, int count) {
  for (int i = 0; i < count; ++i) {
    const int d = box.shape.size() - count + i;
    box.start[d] -= widths.integer(i);
    box.shape[d] += widths.integer(i) + widths.integer_after(i);
  }
  return box;
}

Multilinear pad(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const Box box =
      widened(whole_box(x), problem.params["padding"], count_covered(problem, {"padding"}));
  return {.y = {{box.shape}},
          .terms = {rimmed(x, box, problem.params["padding_mode"].word)},
          .constant = problem.params["value"].real(),
          .passes = scattered_back};
}

// The shard's part of a dimension d that is `length` long, and cut as x's is.
Range cut_anew(const Shard& shard, int d, Index length) {
  Range range{0, length};
  for (const auto& [index, count] : shard.parts[d]) {
    if (shard.chunks) {
      const Index chunk = (range.length() + count - 1) / count;
      range = clip({range.start + index * chunk, range.start + (index + 1) * chunk}, range);
    } else {
      range = balanced_part(range, index, count);
    }
  }
  return range;
}

// A block, and all that the windows of its rank's outputs read. The outputs are cut as x is, or
// anew where they are fewer or more. A rank with no output has no halo.
Box with_windows(const Shard& shard, const Dims& x, const std::vector<Slide>& slides,
                 const Dims& outputs) {
  const int first = x.size() - static_cast<int>(slides.size());
  Box box{shard.box.start.slice(0, first), shard.box.shape.slice(0, first)};
  if (volume(box.shape) == 0) return shard.box;
  for (int d = first; d < x.size(); ++d) {
    const Slide& slide = slides[d - first];
    const Range block = shard.box.range(d);
    const Range own = outputs[d - first] == x[d] ? block : cut_anew(shard, d, outputs[d - first]);
    if (own.empty()) return shard.box;
    box.push_back({std::min(block.start, slide.position(own.start, 0)),
                   std::max(block.stop, slide.position(own.stop - 1, slide.size - 1) + 1)});
  }
  return box;
}

Multilinear halo_exchange(const Problem& problem) {
  const Params& params = problem.params;
  const Dims& x = problem.inputs[0];
  const int count =
      count_covered(problem, {"halo", "kernel_size", "stride", "padding", "dilation"});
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
    const Box box = params.has("halo") ? widened(shard.box, params["halo"], count)
                                       : with_windows(shard, x, slides, outputs);
    Term term = rimmed(x, box, params["padding_mode"].word);
    term.arrays[0] = std::ssize(definition.terms);
    definition.terms.push_back(std::move(term));
    definition.y.shapes.push_back(box.shape);
  }
  return definition;
}

}  // namespace

Family halo_ops() { return {define("halo_exchange", halo_exchange), define("pad", pad)}; }

}  // namespace distop::reference
