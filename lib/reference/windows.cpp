#include <algorithm>
#include <limits>

#include "reference/definitions.hpp"

namespace distop::reference {
namespace {

// The element that stands at position i of a padded dimension of length n; -1 for a constant.
Index padded(Index i, Index n, const std::string& mode) {
  while (i < 0 || i >= n) {
    if (mode == "zeros" || n == 0) return -1;
    if (mode == "replicate" || n == 1) return i < 0 ? 0 : n - 1;
    if (mode == "circular") return (i % n + n) % n;
    i = i < 0 ? -i : 2 * (n - 1) - i;
  }
  return i;
}

struct Slide {
  Index size;
  Index stride;
  Index dilation;
  Index left = 0;
  Index right = 0;

  Slide(const Params& params, int d, Index kernel_size)
      : size(kernel_size),
        stride(params.has("stride") ? params["stride"].integer(d) : size),
        dilation(params["dilation"].integer(d)) {
    const Param& padding = params["padding"];
    if (padding.word == "same") {
      left = dilation * (size - 1) / 2;
      right = dilation * (size - 1) - left;
    } else if (padding.word.empty()) {
      left = padding.integer(d);
      right = padding.integer_after(d);
    }
  }

  Index position(Index output, Index tap) const { return output * stride + tap * dilation - left; }
  // Counted one by one: while the window's end fits, or in ceil mode while the one before it left
  // something over and this one starts before the far padding.
  Index outputs(Index n, bool ceil_mode = false) const {
    Index count = 0;
    while (position(count, size - 1) < n + right) ++count;
    const bool left_over = position(count - 1, size - 1) < n + right - 1;
    return count + (ceil_mode && left_over && position(count, 0) < n ? 1 : 0);
  }
};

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

// An op on each channel alone. `axis(d)` gives the triples of a spatial dimension.
template <typename MakeAxis>
Multilinear per_channel(const Dims& y, MakeAxis axis) {
  Term term{0, -1, {along(y[0], {0, 0, none}), along(y[1], {1, 1, none})}};
  for (int d = 2; d < y.size(); ++d) term.axes.push_back(axis(d));
  return {{{y}}, {term}};
}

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
      for (Index inner = 0; inner < (by_tap ? outputs : slide.size); ++inner) {
        const Index o = by_tap ? inner : outer;
        const Index i = slide.position(o, by_tap ? outer : inner);
        if (i >= 0 && i < x[d]) append(axis.runs, {o, i, 0}, weight(slide, x[d], o));
      }
    }
    return axis;
  });
}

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

// The taps of a convolution along dimension d.
Axis slid(int d, const Slide& slide, Index x, Index y, bool transposed, const std::string& mode) {
  Axis axis{{d, d, d}, {}};
  for (Index k = 0; k < slide.size; ++k) {
    for (Index at = 0; at < (transposed ? x : y); ++at) {
      const Index position = padded(slide.position(at, k), transposed ? y : x, mode);
      if (position < 0) continue;
      append(axis.runs, transposed ? Triple{position, at, k} : Triple{at, position, k});
    }
  }
  return axis;
}

}  // namespace

Multilinear conv(const Problem& problem) {
  const Params& params = problem.params;
  const bool transposed = problem.op == "conv_transpose";
  const Dims& x = problem.inputs[0];
  const Dims& w = problem.inputs[1];
  const Index groups = params["groups"].integer();
  const Index in = x[1] / groups;
  const Index out = transposed ? w[1] : w[0] / groups;
  Dims y{x[0], out * groups};
  std::vector<Slide> slides;
  for (int d = 2; d < x.size(); ++d) {
    const Slide& slide = slides.emplace_back(params, d - 2, w[d]);
    y.push_back(transposed ? slide.position(x[d] - 1, w[d] - 1) + 1 - slide.right +
                                 params["output_padding"].integer(d - 2)
                           : slide.outputs(x[d]));
  }
  const std::string mode = transposed ? "zeros" : params["padding_mode"].word;
  Multilinear definition{.y = {{y}}, .terms = {}, .contracts = true};
  Convolution& geometry = definition.convolution.emplace(Convolution{transposed, in, out, {}, {}});
  if (mode != "zeros")
    geometry.source = [=](int slide, Index position) {
      return padded(position, x[slide + 2], mode);
    };
  Term product{0, 1, {{}, {}, along(x[0], {0, 0, none})}};
  Term bias{2, -1, {along(y[0], {0, none, none}), along(y[1], {1, 0, none})}};
  for (int d = 2; d < x.size(); ++d) {
    const Slide& slide = slides[d - 2];
    product.axes.push_back(slid(d, slide, x[d], y[d], transposed, mode));
    bias.axes.push_back(along(y[d], {d, none, none}));
    geometry.slides.push_back({slide.stride, slide.dilation, slide.left});
    definition.skips_padding |= transposed || slide.left + slide.right > 0;
  }
  for (Index g = 0; g < groups; ++g) {
    product.axes[0] =
        along(out, {1, none, transposed ? 1 : 0}, {g * out, 0, transposed ? 0 : g * out});
    product.axes[1] =
        along(in, {none, 1, transposed ? 0 : 1}, {0, g * in, transposed ? g * in : 0});
    definition.terms.push_back(product);
  }
  if (problem.inputs.size() == 3) definition.terms.push_back(bias);
  return definition;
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

Multilinear upsample(const Problem& problem) {
  const Params& params = problem.params;
  const Dims& x = problem.inputs[0];
  Dims y = x;
  std::vector<double> scales(x.size());
  for (int d = 2; d < x.size(); ++d) {
    const auto n = static_cast<double>(x[d]);
    if (params.has("size")) {
      y[d] = params["size"].integer(params["size"].count() == x.size() ? d : d - 2);
      scales[d] = n / static_cast<double>(y[d]);
    } else {
      y[d] = static_cast<Index>(n * params["scale_factor"].real(d - 2));
      scales[d] = 1 / params["scale_factor"].real(d - 2);
    }
    if (params["align_corners"].flag())
      scales[d] = y[d] == 1 ? 0 : (n - 1) / static_cast<double>(y[d] - 1);
  }
  const bool nearest = params["mode"].word == "nearest";
  const double half = params["align_corners"].flag() ? 0 : 0.5;
  const auto taps = [=](int d, Index o, Runs& runs) {
    const auto add = [&](Index i, double weight) { runs.push_back({{o, i, 0}, {}, 1, weight}); };
    if (nearest) {
      const bool single = x[d] <= 1 << 24 && y[d] <= 1 << 24;
      const double at = single ? static_cast<float>(scales[d]) * static_cast<float>(o)
                               : scales[d] * static_cast<double>(o);
      return add(y[d] == 2 * x[d] ? o / 2 : std::min(static_cast<Index>(at), x[d] - 1), 1);
    }
    const double at = std::max(scales[d] * (static_cast<double>(o) + half) - half, 0.0);
    const auto left = static_cast<Index>(at);
    if (left >= x[d] - 1) return add(x[d] - 1, 1);
    add(left, 1 - (at - std::floor(at)));
    add(left + 1, at - std::floor(at));
  };
  Multilinear definition = per_channel(y, [&](int d) -> Axis {
    if (y[d] == x[d]) return along(y[d], {d, d, none});
    return {{d, d, none}, {}, [=](Index o, Runs& runs) { taps(d, o, runs); }};
  });
  definition.weighted = !nearest && x != y;
  for (int d = 2; d < x.size() && !nearest; ++d)
    definition.weight_doubt += 2 * static_cast<double>(x[d]);
  return definition;
}

Multilinear pad(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const Param& widths = problem.params["padding"];
  const int spatial = x.size() > 2 ? x.size() - 2 : x.size();
  const int count = widths.list ? widths.count() : spatial;
  Box box = whole_box(x);
  for (int i = 0; i < count; ++i) {
    const int d = x.size() - count + i;
    box.start[d] = -widths.integer(i);
    box.shape[d] += widths.integer(i) + widths.integer_after(i);
  }
  return {{{box.shape}},
          {rimmed(x, box, problem.params["padding_mode"].word)},
          problem.params["value"].real()};
}

Multilinear halo_exchange(const Problem& problem) {
  Multilinear definition{form_of_members(problem.to), {}};
  for (const std::optional<Box>& box : problem.to.boxes) {
    if (!box) continue;
    Term term = rimmed(problem.inputs[0], *box, problem.params["padding_mode"].word);
    term.arrays[0] = std::ssize(definition.terms);
    definition.terms.push_back(std::move(term));
  }
  return definition;
}

}  // namespace distop::reference
