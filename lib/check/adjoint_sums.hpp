#pragma once

#include "check/check.hpp"
#include "data/generator.hpp"
#include "plan/plan.hpp"
#include "reference/engine/reference_op.hpp"

namespace distop {

// Sums with compensation, so that a long product is as good as its terms. The totals have the range
// for the squares of any float64.
struct InnerProduct {
  long double sum = 0;
  long double a_squares = 0;
  long double b_squares = 0;

  void add(const double* a, const double* b, Index count);
  void merge(const InnerProduct& other);
  long double scale() const { return std::sqrt(a_squares) * std::sqrt(b_squares); }
};

// The two sides of the adjoint test of one tensor, summed part by part. It is plain data.
class AdjointSums {
 public:
  // <v, dx>, where `want` has the bounds of dx.
  void add_gradient(const Array& v, const Array& dx, const reference::Estimate& want, DType dtype);
  // <J v, dy>. Against a dy of random sign, the errors of J v mostly cancel.
  void add_output(const reference::Estimate& jv, const Array& dy, bool random_signs);
  // The same where J v is what the distributed forward pass made of v, less what it makes of zeros,
  // which may be null. `want` is the reference's result of that pass.
  void add_forward_pass(Array got, reference::Estimate want, const Array* offset, const Array& dy,
                        const Tensor& y);
  void merge(const AdjointSums& other);

  // `by_derivative` says that J v came from the reference, and not from the distributed pass.
  Check check(const Plan& plan, int tensor, bool by_derivative) const;

 private:
  InnerProduct forward_;
  InnerProduct backward_;
  double allowance_ = 0;
  double random_sum_ = 0;  // these two of the errors that mostly cancel
  double random_squares_ = 0;
  Index elements_ = 0;
  bool undefined_ = false;
};

FillGenerator noise_for(const Plan& plan, const Tensor& tensor);

// Makes `noise` a direction that is half noise and half the true gradient. Noise alone is nearly
// orthogonal to a large dx, and the test would then pass with dx missing.
void turn_towards(const Array& gradient, Array& noise);

}  // namespace distop
