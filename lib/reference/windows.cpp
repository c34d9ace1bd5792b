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

  explicit Pooling(const Problem& problem) : shape(problem.inputs[0]->shape) {
    for (int d = 2; d < shape.size(); ++d) {
      slides.emplace_back(problem.params, d - 2, problem.params["kernel_size"].integer(d - 2));
      shape[d] = slides.back().outputs(shape[d], problem.params["ceil_mode"].flag());
    }
  }
};

// An op on each channel alone. `taps(d, output, add)` calls `add(input, weight)`.
template <typename Taps>
Definition per_channel(const Dims& x, const Dims& y, Taps taps) {
  const Dims from = row_major_strides(x);
  const Dims to = row_major_strides(y);
  Term term{0, -1, {along(x[0] * x[1], {to[1], from[1], 0})}};
  for (int d = 2; d < x.size(); ++d) {
    Axis& axis = term.axes.emplace_back();
    for (Index o = 0; o < y[d]; ++o) {
      taps(d, o, [&](Index i, double weight) {
        append(axis, {o * to[d], i * from[d], 0}, weight);
      });
    }
  }
  return {y, {term}};
}

// The box of x's padded self, as an array that starts at `offset` of y.
Term rimmed(const Dims& x, const Box& box, Index offset, const std::string& mode) {
  const Dims from = row_major_strides(x);
  const Dims to = row_major_strides(box.shape);
  Term term{0, -1, {{{{offset, 0, 0}}}}};
  for (int d = 0; d < x.size(); ++d) {
    Axis& axis = term.axes.emplace_back();
    for (Index o = 0; o < box.shape[d]; ++o) {
      const Index i = padded(box.start[d] + o, x[d], mode);
      if (i >= 0) append(axis, {o * to[d], i * from[d], 0});
    }
  }
  return term;
}

}  // namespace

Definition conv(const Problem& problem) {
  const Params& params = problem.params;
  const bool transposed = problem.op == "conv_transpose";
  const Dims& x = problem.inputs[0]->shape;
  const Dims& w = problem.inputs[1]->shape;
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
  const Dims ys = row_major_strides(y);
  const Dims xs = row_major_strides(x);
  const Dims ws = row_major_strides(w);
  Term product{0,
               1,
               {along(x[0], {ys[0], xs[0], 0}),
                along(groups, {out * ys[1], in * xs[1], w[0] / groups * ws[0]}),
                along(out, {ys[1], 0, ws[transposed ? 1 : 0]}),
                along(in, {0, xs[1], ws[transposed ? 0 : 1]})}};
  Term bias{2,
            -1,
            {along(x[0], {ys[0], 0, 0}), along(groups, {out * ys[1], out, 0}),
             along(out, {ys[1], 1, 0}), along(1, {})}};
  for (int d = 2; d < x.size(); ++d) {
    bias.axes.push_back(along(y[d], {ys[d], 0, 0}));
    Axis& axis = product.axes.emplace_back();
    for (Index k = 0; k < w[d]; ++k) {
      for (Index at = 0; at < (transposed ? x[d] : y[d]); ++at) {
        const Index position = slides[d - 2].position(at, k);
        const Index o = transposed ? padded(position, y[d], "zeros") : at;
        const Index i = transposed ? at : padded(position, x[d], params["padding_mode"].word);
        if (o >= 0 && i >= 0) append(axis, {o * ys[d], i * xs[d], k * ws[d]});
      }
    }
  }
  Definition definition{y, {product}};
  if (problem.inputs.size() == 3) definition.terms.push_back(bias);
  definition.skips_padding = transposed || std::ranges::any_of(slides, [](const Slide& slide) {
                               return slide.left + slide.right > 0;
                             });
  return definition;
}

Definition avg_pool(const Problem& problem) {
  const Dims& x = problem.inputs[0]->shape;
  const Pooling pooling(problem);
  const bool count_padding = problem.params["count_include_pad"].flag();
  return per_channel(x, pooling.shape, [&](int d, Index o, auto add) {
    const Slide& slide = pooling.slides[d - 2];
    const auto is_inside = [&](Index i) { return i >= 0 && i < x[d]; };
    double divisor = 0;
    for (Index k = 0; k < slide.size; ++k) {
      const Index i = slide.position(o, k);
      if (is_inside(i) || (count_padding && i < x[d] + slide.right)) ++divisor;
    }
    for (Index k = 0; k < slide.size; ++k) {
      if (is_inside(slide.position(o, k))) add(slide.position(o, k), 1 / divisor);
    }
  });
}

Definition max_pool(const Problem& problem) {
  const Array& x = *problem.inputs[0];
  const Pooling pooling(problem);
  const Dims strides = row_major_strides(x.shape);
  const Dims space = pooling.shape.from(2);
  const Index channels = x.shape[0] * x.shape[1];
  Dims kernel;
  for (const Slide& slide : pooling.slides) kernel.push_back(slide.size);
  // Each output's window, as offsets within a channel.
  std::vector<Index> taps;
  std::vector<std::size_t> ends;
  for_each_index(space, [&](const Dims& output) {
    for_each_index(kernel, [&](const Dims& tap) {
      Index offset = 0;
      for (int d = 0; d < space.size(); ++d) {
        const Index i = pooling.slides[d].position(output[d], tap[d]);
        if (i < 0 || i >= x.shape[d + 2]) return;
        offset += i * strides[d + 2];
      }
      taps.push_back(offset);
    });
    ends.push_back(taps.size());
  });
  Definition definition{
      pooling.shape, {{0, -1, {{}}}}, -std::numeric_limits<double>::infinity(), false};
  Index output = 0;
  for (Index channel = 0; channel < channels; ++channel) {
    std::size_t tap = 0;
    for (const std::size_t end : ends) {
      Index best = -1;
      for (; tap < end; ++tap) {
        const Index at = channel * strides[1] + taps[tap];
        if (best < 0 || x.values[at] > x.values[best] || std::isnan(x.values[at])) best = at;
      }
      if (best >= 0) append(definition.terms[0].axes[0], {output, best, 0});
      ++output;
    }
  }
  return definition;
}

Definition upsample(const Problem& problem) {
  const Params& params = problem.params;
  const Dims& x = problem.inputs[0]->shape;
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
  Definition definition = per_channel(x, y, [&](int d, Index o, auto add) {
    if (y[d] == x[d]) return add(o, 1);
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
  });
  for (int d = 2; d < x.size() && !nearest; ++d)
    definition.weight_doubt += 2 * static_cast<double>(x[d]);
  return definition;
}

Definition pad(const Problem& problem) {
  const Dims& x = problem.inputs[0]->shape;
  const Param& widths = problem.params["padding"];
  const int spatial = x.size() > 2 ? x.size() - 2 : x.size();
  const int count = widths.list ? widths.count() : spatial;
  Box box = whole_box(x);
  for (int i = 0; i < count; ++i) {
    const int d = x.size() - count + i;
    box.start[d] = -widths.integer(i);
    box.shape[d] += widths.integer(i) + widths.integer_after(i);
  }
  return {box.shape,
          {rimmed(x, box, 0, problem.params["padding_mode"].word)},
          problem.params["value"].real()};
}

Definition halo_exchange(const Problem& problem) {
  Definition definition{{0}, {}};
  for (const std::optional<Box>& box : problem.to.boxes) {
    if (!box) continue;
    definition.terms.push_back(rimmed(problem.inputs[0]->shape, *box, definition.shape[0],
                                      problem.params["padding_mode"].word));
    definition.shape[0] += volume(box->shape);
  }
  return definition;
}

}  // namespace distop::reference
