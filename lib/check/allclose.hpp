#pragma once

#include "check/check.hpp"
#include "check/subject/block_map.hpp"

namespace distop {

// Decides whether one element is right.
class Closeness {
 public:
  Closeness(DType dtype, const Tolerance& stated);

  DType dtype() const { return dtype_; }
  bool is_stated() const { return stated_; }
  double tolerance(double want, double bound) const {
    return stated_ ? atol_ + rtol_ * std::abs(want) : bound;
  }
  bool is_near(double got, double want, double bound) const {
    const double error = std::abs(got - want);
    return got == want || (error <= tolerance(want, bound) && error < HUGE_VAL);
  }
  bool accepts(double got, double want, double bound) const {
    return is_near(got, want, bound) || accepts_special(got, want, bound);
  }
  // Against element i of `want`, which may excuse an infinity or a NaN there.
  bool accepts(double got, const reference::Estimate& want, Index i) const {
    return accepts(got, want.value.values[i], want.bound_at(i)) ||
           (want.is_excused(i) && !std::isfinite(got));
  }

 private:
  bool accepts_special(double got, double want, double bound) const;

  DType dtype_;
  bool stated_;
  double atol_;
  double rtol_;
};

// Compares element by element, and keeps what a report says about the differences.
class Comparison {
 public:
  Comparison(const BlockMap& map, const Closeness& closeness) : map_(&map), closeness_(closeness) {}

  // Once for each tile, before its parts.
  void expect(const reference::Estimate& want);
  // What a block holds of a tile, against that.
  void add_part(const Block& part, const CombinedBlock& block, const Box& tile,
                const reference::Estimate& want);
  Check& check() { return check_; }

 private:
  void record(Mismatch mismatch);

  const BlockMap* map_;
  Closeness closeness_;
  Check check_;
  Index sample_step_ = 1;
};

// Joins what was found in two parts of a tensor.
void merge_into(Check& check, const Check& other);
// The same for what each process found. All call it, and the root gets the result.
Check gathered(World& world, const Check& own);

}  // namespace distop
