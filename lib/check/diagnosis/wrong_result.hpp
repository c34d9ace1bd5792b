#pragma once

#include "check/allclose.hpp"
#include "check/expected/hidden_values.hpp"

namespace distop {

struct WrongElement {
  Index position;  // of its block
  Index offset;    // in the flat tensor
  double got;
};

// A result that has failed, beside what it should be. A hypothesis explains it if the values that
// it predicts are within the bounds, and if what they leave of the error is small: a third of it,
// and a tenth of the result. Wide bounds alone would accept many a wrong one.
class WrongResult {
 public:
  WrongResult(CaseReference& reference, const Result& result, const Allowance* hidden);

  const Plan& plan() const { return *plan_; }
  const Result& result() const { return result_; }
  const BlockMap& map() const { return *map_; }
  const Layout& layout() const { return map_->layout(); }
  const reference::Estimate& want() const { return want_; }
  const BlockList& blocks() const { return blocks_; }
  // What follows from here on needs blocks of the right shapes, apart from the last two.
  bool has_shapes() const { return has_shapes_; }

  const std::vector<CombinedBlock>& combined() const { return combined_; }
  double relative_error() const {
    return static_cast<double>(std::sqrt(error_squares_ / own_squares_));
  }
  // Flat, from one replica.
  std::vector<double> assembled() const;
  bool accepts(double got, Index offset) const { return closeness_.accepts(got, want_, offset); }
  bool is_right_at(const Array& block, Index position) const;
  // Whether two blocks of the same elements differ by no more than rounding.
  bool are_alike(const CombinedBlock& a, const CombinedBlock& b) const;
  const std::vector<WrongElement>& wrong_elements() const { return wrong_; }
  // False if no element is wrong by itself.
  bool has_only(const std::function<bool(const WrongElement&)>& test) const {
    return !wrong_.empty() && std::ranges::all_of(wrong_, test);
  }

  // The blocks hold `predicted`, which is flat. Its bounds, if any, add to the right result's.
  bool is_explained_by(const reference::Estimate& predicted) const {
    return misfit_of(predicted).has_value();
  }
  // If so, the squares that are left of the error.
  std::optional<long double> misfit_of(const reference::Estimate& predicted) const;
  // The blocks hold the right result, in another layout on the same mesh.
  bool is_explained_as(const Layout& other) const;
  // A quick test of that, on the shapes and a few elements, for a layout that is not partial.
  bool may_be_in(const Layout& other) const;

 private:
  struct Distance {
    bool is_near = true;
    bool has_numbers = false;  // NaN for NaN proves nothing
    long double squares = 0;   // infinite if only one of two elements is finite
  };

  bool is_near(double got, const reference::Estimate& predicted, Index i) const;
  Distance distance_to(const reference::Estimate& predicted, const Layout* other,
                       const std::vector<CombinedBlock>& blocks) const;
  bool is_close(const Distance& distance) const;

  const Plan* plan_;
  Result result_;
  const BlockMap* map_;
  Limits limits_;
  Closeness closeness_;
  reference::Estimate want_;
  BlockList blocks_;
  bool has_shapes_;
  std::vector<CombinedBlock> combined_;
  std::vector<WrongElement> wrong_;
  long double error_squares_ = HUGE_VAL;
  long double own_squares_ = 0;  // of its finite elements
};

// The numbers of ranks that may share something in a case, apart from 1.
std::vector<Index> rank_counts(const Plan& plan);

}  // namespace distop
