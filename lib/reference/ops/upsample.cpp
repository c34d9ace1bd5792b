#include "reference/ops/windows.hpp"

namespace distop::reference {
namespace {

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
    const auto tap = [&](Index i, double weight) { runs.push_back({{o, i, 0}, {}, 1, weight}); };
    if (nearest) {
      const bool single = x[d] <= 1 << 24 && y[d] <= 1 << 24;
      const double at = single ? static_cast<float>(scales[d]) * static_cast<float>(o)
                               : scales[d] * static_cast<double>(o);
      return tap(y[d] == 2 * x[d] ? o / 2 : std::min(static_cast<Index>(at), x[d] - 1), 1);
    }
    const double at = std::max(scales[d] * (static_cast<double>(o) + half) - half, 0.0);
    const auto left = static_cast<Index>(at);
    if (left >= x[d] - 1) return tap(x[d] - 1, 1);
    tap(left, 1 - (at - std::floor(at)));
    tap(left + 1, at - std::floor(at));
  };
  Multilinear definition = per_channel(y, [&](int d) -> Axis {
    if (y[d] == x[d]) return along(y[d], {d, d, none});
    return {{d, d, none}, {}, [=](Index o, Runs& runs) { taps(d, o, runs); }};
  });
  definition.weighted = !nearest && x != y;
  if (nearest) return definition;
  for (int d = 2; d < x.size(); ++d) definition.weight_error += 2 * static_cast<double>(x[d]);
  return definition;
}

}  // namespace

Family upsample_ops() { return {define("upsample", upsample)}; }

}  // namespace distop::reference
