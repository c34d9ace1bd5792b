#include <limits>

#include "reference/ops/windows.hpp"

namespace distop::reference {
namespace {

struct Pooling {
  std::vector<Slide> slides;
  Dims shape;

  explicit Pooling(const Problem& problem) : shape(problem.inputs[0]) {
    for (int d = 2; d < shape.size(); ++d) {
      slides.emplace_back(problem.params, d - 2, problem.params["kernel_size"].integer(d - 2));
      shape[d] = slides.back().outputs(shape[d], problem.params["ceil_mode"].flag());
    }
  }
};

// Each window's elements within x, in ascending order, with `weight(slide, length, output)`.
template <typename Weight>
Multilinear pooled(const Problem& problem, Weight weight) {
  const Dims& x = problem.inputs[0];
  const Pooling pooling(problem);
  return per_channel(pooling.shape, [&](int d) {
    const Slide& slide = pooling.slides[d - 2];
    const Index outputs = pooling.shape[d];
    Axis axis{{d, d, none}, {}};
    // The longer loop is the inner one, which keeps the runs few.
    const bool by_tap = slide.size < outputs;
    for (Index outer = 0; outer < (by_tap ? slide.size : outputs); ++outer) {
      const Range inside =
          by_tap ? slide.outputs_inside(outer, x[d], outputs) : slide.taps_inside(outer, x[d]);
      for (Index inner = inside.start; inner < inside.stop; ++inner) {
        const Index o = by_tap ? inner : outer;
        const Index i = slide.position(o, by_tap ? outer : inner);
        append(axis.runs, {o, i, 0}, weight(slide, x[d], o));
      }
    }
    return axis;
  });
}

Multilinear avg_pool(const Problem& problem) {
  const bool count_padding = problem.params["count_include_pad"].flag();
  return pooled(problem, [&](const Slide& slide, Index length, Index o) {
    const Range counted =
        count_padding ? Range{-slide.left, length + slide.right} : Range{0, length};
    const Range window{slide.position(o, 0), slide.position(o, slide.size)};
    return 1 / static_cast<double>(clip(window, counted).length());
  });
}

Multilinear max_pool(const Problem& problem) {
  Multilinear definition = pooled(problem, [](const Slide&, Index, Index) { return 1; });
  definition.constant = -std::numeric_limits<double>::infinity();
  definition.selects = true;
  return definition;
}

}  // namespace

Family pool_ops() { return {define("max_pool", max_pool), define("avg_pool", avg_pool)}; }

}  // namespace distop::reference
