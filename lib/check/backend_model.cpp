#include "check/allclose.hpp"
#include "check/undivided.hpp"
#include "ops/registry.hpp"
#include "reference/multilinear.hpp"

namespace distop {
namespace {

using reference::Arrays;
using reference::Estimate;
using reference::Multilinear;
using reference::Precision;

constexpr int spots_per_tensor = 64;
constexpr std::string_view subject = "the reference against float64";

// Whether products of the squares of these would leave float32's range.
bool needs_float64(const Arrays& arrays) {
  return std::ranges::any_of(arrays, [](const Array* array) {
    double largest = 0;
    for (Index i = 0; array != nullptr && i < array->size(); ++i) {
      largest = std::max(largest, std::abs(array->values[i]));
    }
    return largest > 1e7 || (largest > 0 && largest < 1e-7);
  });
}

class BackendModel final : public reference::Model {
 public:
  BackendModel(const Plan& plan, int step, Backend& backend, std::unique_ptr<Model> exact,
               std::vector<Check>& checks)
      : plan_(plan),
        step_(step),
        dtype_(accumulator_of(plan.source->dtype)),
        kernels_(plan, plan.steps[step], backend, dtype_),
        wide_kernels_(plan, plan.steps[step], backend, DType::float64),
        exact_(std::move(exact)),
        heavy_(is_heavy() ? dynamic_cast<const Multilinear*>(exact_.get()) : nullptr),
        checks_(checks) {}

  std::vector<Estimate> forward(const Arrays& inputs,
                                const std::vector<Precision>& precisions) const override {
    std::vector<Array> values = kernels_.forward(inputs);
    std::vector<Estimate> results;
    if (heavy_ != nullptr) {
      results.push_back(with_bounds(std::move(values[0]), inputs, precisions[0]));
    } else {
      results = exact_->forward(inputs, precisions);
      for (std::size_t i = 0; i < results.size(); ++i)
        adopt(results[i], std::move(values[i]), output_name(i));
    }
    return results;
  }

  Estimate with_bounds(Array result, const Arrays& inputs,
                       const Precision& precision) const override {
    if (heavy_ == nullptr) return exact_->with_bounds(std::move(result), inputs, precision);
    Array squares = std::move(squarer(inputs, {}).forward(inputs, true)[0]);
    return bounded(-1, std::move(result), std::move(squares), inputs, nullptr, precision);
  }

  std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const override {
    std::vector<Array> values = kernels_.backward(inputs, gradients);
    std::vector<Array> squares;
    std::vector<Estimate> results(inputs.size());
    if (heavy_ != nullptr) {
      squares = squarer(inputs, gradients).backward(inputs, gradients, true);
    } else {
      results = exact_->backward(inputs, gradients, precisions);
    }
    for (int i = 0; i < std::ssize(results); ++i) {
      const std::optional<Precision>& precision = precisions[i];
      if (precision && heavy_ != nullptr) {
        results[i] = bounded(i, std::move(values[i]), std::move(squares[i]), inputs, gradients[0],
                             *precision);
      } else if (precision) {
        adopt(results[i], std::move(values[i]), gradient_name(i));
      }
    }
    return results;
  }

  // A product's derivative is a sum of forward passes, each with one direction in its input's
  // place.
  std::vector<Estimate> derivative(const Arrays& inputs, const Arrays& directions) const override {
    if (heavy_ == nullptr) return exact_->derivative(inputs, directions);
    Estimate total;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (directions[i] == nullptr) continue;
      Arrays operands(inputs.size());
      operands[i] = directions[i];
      for (const int other : cofactors(i).value_or(std::vector<int>()))
        operands[other] = inputs[other];
      const Estimate part = forward(operands, {Precision::of(dtype_)})[0];
      for (std::size_t j = 0; j < total.bound.size(); ++j) {
        total.value.values[j] += part.value.values[j];
        total.bound[j] += part.bound[j];
      }
      if (total.bound.empty()) total = part;
    }
    return {total};
  }

  std::optional<std::vector<int>> cofactors(int input) const override {
    return exact_->cofactors(input);
  }
  std::optional<Array> offset() const override { return exact_->offset(); }

 private:
  // Where a sum has many products, float64 loops over all of them take too long.
  bool is_heavy() const {
    return products_of(*exact_) > 0 && plan_.steps[step_].request->op->name != "mul";
  }
  const Undivided& squarer(const Arrays& inputs, const Arrays& gradients) const {
    return needs_float64(inputs) || needs_float64(gradients) ? wide_kernels_ : kernels_;
  }
  std::string output_name(Index i) const {
    return plan_.tensors[plan_.steps[step_].outputs[i].tensor].name;
  }
  std::string gradient_name(Index i) const {
    return "d" + plan_.tensors[plan_.steps[step_].inputs[i].tensor].name;
  }

  // The adjoint test runs the reference again on other inputs. Once is enough to vouch for it.
  bool is_checked(const std::string& name) const {
    return std::ranges::any_of(checks_, [&](const Check& check) {
      return check.step == step_ && check.tensor == name && check.subject == subject;
    });
  }

  void spot_check(const std::string& name, const Array& values,
                  const std::vector<reference::Spot>& spots) const {
    Check check;
    check.tensor = name;
    check.subject = subject;
    check.step = step_;
    const Closeness closeness(dtype_, {});
    for (const auto& [at, want, bound] : spots) {
      Check one;
      one.elements = 1;
      const double got = values.values[at];
      if (std::isfinite(got - want)) one.max_abs_error = std::abs(got - want);
      if (!closeness.accepts(got, want, bound)) {
        const Dims index = unravel(at, values.shape);
        one.mismatches = 1;
        one.region = {index, Dims::filled(index.size(), 1)};
        one.worst = {0, index, got, want, bound};
      }
      merge_into(check, one);
    }
    checks_.push_back(check);
  }

  // The backend's result becomes the wanted one, and its own rounding adds to the bound.
  void adopt(Estimate& exact, Array values, const std::string& name) const {
    std::vector<reference::Spot> spots;
    for (Index i = 0; i < values.size(); ++i)
      spots.push_back({i, exact.value.values[i], exact.bound_at(i)});
    if (!is_checked(name)) spot_check(name, values, spots);
    for (Index i = 0; i < std::ssize(exact.bound); ++i) {
      const double distance = std::abs(values.values[i] - exact.value.values[i]);
      exact.bound[i] += std::isfinite(distance) ? std::min(distance, exact.bound[i]) : 0;
    }
    exact.value = std::move(values);
  }

  // The op on squared inputs gives the norm of each sum's terms.
  Estimate bounded(int result, Array values, Array squares, const Arrays& inputs, const Array* dy,
                   Precision precision) const {
    if (const std::string name = result < 0 ? output_name(0) : gradient_name(result);
        !is_checked(name)) {
      spot_check(
          name, values,
          heavy_->spots(result, inputs, dy, reference_precision(precision), spots_per_tensor));
    }
    const double terms = heavy_->most_terms(result);
    const reference::Texture texture = heavy_->texture(result, inputs, dy);
    precision.arithmetic *= 2;
    for (Index i = 0; i < values.size(); ++i) {
      const double value = values.values[i];
      double& cell = squares.values[i];
      cell = precision.bound(
          value, reference::doubt_of_sum(value, std::sqrt(std::abs(cell)), terms, texture));
    }
    return {std::move(values), std::move(squares.values)};
  }

  Precision reference_precision(const Precision& of_the_op) const {
    Precision precision = Precision::of(dtype_);
    precision.product = of_the_op.product;
    return precision;
  }

  const Plan& plan_;
  int step_;
  DType dtype_;
  Undivided kernels_;
  Undivided wide_kernels_;
  std::unique_ptr<Model> exact_;
  const Multilinear* heavy_;
  std::vector<Check>& checks_;
};

}  // namespace

double products_of(const reference::Model& model) {
  const auto* sums = dynamic_cast<const Multilinear*>(&model);
  return sums == nullptr ? 0 : sums->products();
}

std::unique_ptr<reference::Model> backend_model(const Plan& plan, int step, Backend& backend,
                                                std::unique_ptr<reference::Model> exact,
                                                std::vector<Check>& checks) {
  return std::make_unique<BackendModel>(plan, step, backend, std::move(exact), checks);
}

}  // namespace distop
