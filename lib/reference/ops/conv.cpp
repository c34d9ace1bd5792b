#include "reference/ops/windows.hpp"

namespace distop::reference {
namespace {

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

Multilinear convolution(const Problem& problem, bool transposed) {
  const Params& params = problem.params;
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
  std::vector<std::string> modes(slides.size(), "zeros");
  for (Index i = 0; i < std::ssize(modes) && !transposed; ++i)
    modes[i] = params["padding_mode"].word_at(i);
  Multilinear definition{.y = {{y}}, .terms = {}, .contracts = true};
  definition.passes[transposed ? 0 : 1] = static_cast<double>(volume(w.from(2)));
  definition.passes[2] = static_cast<double>(x[0]);
  Convolution& geometry = definition.convolution.emplace(
      Convolution{.transposed = transposed, .in = in, .out = out, .slides = {}, .source = {}});
  if (std::ranges::count(modes, "zeros") < std::ssize(modes))
    geometry.source = [=](int slide, Index position) {
      return padded(position, x[slide + 2], modes[slide]);
    };
  // The first two axes are the channels of a group.
  Term product{.a = 0, .b = 1, .axes = {{}, {}, along(x[0], {0, 0, none})}};
  Term bias{.a = 2, .axes = {along(y[0], {0, none, none}), along(y[1], {1, 0, none})}};
  for (int d = 2; d < x.size(); ++d) {
    const Slide& slide = slides[d - 2];
    product.axes.push_back(slid(d, slide, x[d], y[d], transposed, modes[d - 2]));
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

}  // namespace

Family conv_ops() {
  return {define("conv",
                 [](const Problem& problem) { return convolution(problem, /*transposed=*/false); }),
          define("conv_transpose",
                 [](const Problem& problem) { return convolution(problem, /*transposed=*/true); })};
}

}  // namespace distop::reference
