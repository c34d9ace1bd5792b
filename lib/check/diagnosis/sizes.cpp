#include "check/diagnosis/symptoms.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

using reference::Estimate;

// By least squares.
class FactorFit {
 public:
  void add(double got, double want) {
    if (want == 0 || !std::isfinite(got) || !std::isfinite(want)) return;
    products_ += static_cast<long double>(got) * want;
    squares_ += static_cast<long double>(want) * want;
    ++count_;
  }
  // A factor fits any one number, and a few by chance.
  bool is_telling() const { return count_ >= 4 && products_ != 0; }
  double factor() const { return static_cast<double>(products_ / squares_); }

 private:
  long double products_ = 0;
  long double squares_ = 0;
  Index count_ = 0;
};

FactorFit fit_of(const WrongResult& wrong) {
  FactorFit fit;
  const std::vector<double> got = wrong.assembled();
  for (std::size_t i = 0; i < got.size(); ++i) fit.add(got[i], wrong.want().value.values[i]);
  return fit;
}

bool has_factor(const WrongResult& wrong, double factor) {
  Estimate predicted{wrong.want().value, wrong.want().bound};
  for (double& value : predicted.value.values) value *= factor;
  for (double& bound : predicted.bound) bound *= std::max(std::abs(factor) - 1, 0.0);
  return wrong.is_explained_by(predicted);
}

// Each of these parts of each line along `dim` is scaled by a factor of its own.
bool is_scaled_along(const WrongResult& wrong, const std::vector<double>& got, int dim,
                     const Cut& parts) {
  const Layout& layout = wrong.layout();
  const Index stride = row_major_strides(layout.shape)[dim];
  Estimate predicted{wrong.want().value, wrong.want().bound};
  predicted.bound.resize(got.size());
  for (Index first = 0; first < std::ssize(got); ++first) {
    if (first / stride % layout.shape[dim] != 0) continue;
    for (const Span& span : parts.spans) {
      const auto for_each_element = [&](auto visit) {
        span.for_each_range([&](Range range) {
          for (Index index = range.start; index < range.stop; ++index)
            visit(first + index * stride);
        });
      };
      FactorFit fit;
      for_each_element([&](Index i) { fit.add(got[i], predicted.value.values[i]); });
      if (!fit.is_telling()) continue;
      for_each_element([&](Index i) {
        predicted.value.values[i] *= fit.factor();
        predicted.bound[i] *= std::abs(fit.factor());
      });
    }
  }
  return wrong.is_explained_by(predicted);
}

}  // namespace

std::string scaled_by_ranks(const WrongResult& wrong) {
  for (const Index count : rank_counts(wrong.plan())) {
    if (has_factor(wrong, static_cast<double>(count))) {
      return fmt::format(
          "It is {} times the right result: something that the ranks share was added once per "
          "rank, or a sum should be an average.",
          count);
    }
    if (has_factor(wrong, 1 / static_cast<double>(count))) {
      return fmt::format(
          "It is 1/{} of the right result: an average was taken where a sum is needed.", count);
    }
  }
  return "";
}

std::string scaled(const WrongResult& wrong) {
  const FactorFit fit = fit_of(wrong);
  if (!fit.is_telling() || !has_factor(wrong, fit.factor())) return "";
  const double excess = fit.factor() - 1;
  if (std::abs(excess) > 0.01)
    return fmt::format("It is {:.3g} times the right result.", fit.factor());
  return fmt::format("It is the right result, too {} by {:.1e} of itself.",
                     excess > 0 ? "large" : "small", std::abs(excess));
}

std::string scaled_row_by_row(const WrongResult& wrong) {
  if (wrong.plan().steps[wrong.result().step].ranks_per_statistic == 1 || wrong.map().rankwise())
    return "";
  const std::vector<double> got = wrong.assembled();
  for (int d = 0; d < wrong.layout().shape.size(); ++d) {
    const Cut& cut = wrong.layout().cuts[d];
    if (cut.spans.size() == 1 || !is_scaled_along(wrong, got, d, cut)) continue;
    if (is_scaled_along(wrong, got, d, uncut(wrong.layout().shape[d]))) {
      return fmt::format(
          "Each row along dimension {} is right up to a factor: what it is divided by is wrong.",
          d);
    }
    return fmt::format(
        "Each rank's part of a row along dimension {} is right up to a factor of its own: a "
        "statistic of the row, such as its maximum, was taken from the local block alone.",
        d);
  }
  return "";
}

// Each addition then errs by 0.43 u of the running sum on average, and that has half of the terms.
// The size of an error proves little, so this is only for the weights' gradients of an op other
// than a product, where a library is known to add so.
std::string added_in_16_bits(const WrongResult& wrong) {
  const Result& result = wrong.result();
  const Step& step = wrong.plan().steps[result.step];
  const auto use = std::ranges::find(step.inputs, result.tensor, &Use::tensor);
  const DType dtype = step.dtype;
  if (!is_16_bit(dtype) || use == step.inputs.end() || step.request->op->multiplies ||
      use->longest_sum <= reference::most_passes || wrong.want().value.size() < 8)
    return "";
  const double expected = 0.43 * format_of(dtype).unit * std::sqrt(use->longest_sum / 2);
  const double error = wrong.relative_error();
  const bool fits = error < 0.15 && error > expected / 2 && error < 2 * expected;
  if (!fits) return "";
  return fmt::format(
      "The error, {:.1f}% of the result, is as large as adding {} terms one by one in {} makes it, "
      "as PyTorch's layer_norm and embedding do on a CPU. If it stays in float32, it is a fault.",
      100 * error, use->longest_sum, name_of(dtype));
}

std::string unsummed(const WrongResult& wrong) {
  const Layout& layout = wrong.layout();
  const Dims replicas = wrong.map().rankwise() ? Dims{} : layout.replica_axes();
  for (unsigned choice = 1; choice < 1U << replicas.size(); ++choice) {
    Layout partial = layout;
    Dims axes;
    for (int i = 0; i < replicas.size(); ++i) {
      if ((choice >> i & 1U) != 0) axes.push_back(replicas[i]);
    }
    partial.partial = joined(partial.partial, axes);
    if (partial.summands() > layout.summands() && wrong.is_explained_as(partial)) {
      return fmt::format(
          "The ranks along mesh {} hold summands that were never summed: together they give "
          "the right result. Add an all-reduce, or state the layout as partial.",
          layout.mesh.names().empty() ? "axes " + to_text(axes) : axes_text(layout.mesh, axes));
    }
  }
  return "";
}

std::string replicas_differ(const WrongResult& wrong) {
  if (wrong.map().replicas() == 1 || wrong.wrong_elements().empty()) return "";
  const Layout& layout = wrong.layout();
  const Index position = wrong.wrong_elements()[0].position;
  const auto& blamed = *std::ranges::find(wrong.combined(), position, &CombinedBlock::position);
  std::string found;
  for (const CombinedBlock& other : wrong.combined()) {
    if (layout.held_at(other.position) != layout.held_at(position)) continue;
    const bool is_right = wrong.is_right_at(other.values, other.position);
    // Replicas that are wrong in the same way may still differ in their last bits.
    if (!is_right && wrong.are_alike(other, blamed)) continue;
    found = fmt::format(
        "Replicas disagree: rank {} is wrong, and the same block on another rank is {}.",
        layout.mesh.rank_at(position), is_right ? "right" : "wrong in another way");
    if (is_right) break;
  }
  return found;
}

}  // namespace distop
