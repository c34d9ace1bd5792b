#include "check/diagnosis/wrong_result.hpp"

#include <set>

namespace distop {

using reference::Estimate;

WrongResult::WrongResult(CaseReference& reference, const Result& result, const Allowance* hidden)
    : plan_(&reference.plan()),
      result_(result),
      map_(&reference.blocks_of(result).map()),
      limits_(limits_of(*plan_, result)),
      closeness_(limits_.range, plan_->source->tolerance),
      want_(reference.expected_whole(result)) {
  if (hidden != nullptr) widen(want_, hidden->elements);
  const Unreadable* unreadable = reference.subject().unreadable(result.value);
  has_shapes_ = unreadable == nullptr;
  blocks_ = unreadable == nullptr ? reference.blocks_of(result).read_blocks() : unreadable->blocks;
  for (const Array& block : blocks_) {
    for (const long double value : block.values)
      own_squares_ += std::isfinite(value) ? value * value : 0;
  }
  if (!has_shapes_) return;
  combined_ = combine(layout(), blocks_, map_->dtype());
  error_squares_ = distance_to(want_, nullptr, combined_).squares;
  for (const CombinedBlock& block : combined_) {
    map_->for_each_run(block.position, [&](Index in_block, Index in_whole, Index count) {
      for (Index i = 0; i < count; ++i) {
        const double got = block.values.values[in_block + i];
        if (!accepts(got, in_whole + i)) wrong_.push_back({block.position, in_whole + i, got});
      }
    });
  }
}

std::vector<double> WrongResult::assembled() const {
  std::vector<double> whole(want_.value.size());
  for (const CombinedBlock& block : combined_) {
    map_->for_each_run(block.position, [&](Index in_block, Index in_whole, Index count) {
      std::copy_n(&block.values.values[in_block], count, &whole[in_whole]);
    });
  }
  return whole;
}

bool WrongResult::is_right_at(const Array& block, Index position) const {
  bool all = block.size() == volume(layout().local_shape(position));
  map_->for_each_run(position, [&](Index in_block, Index in_whole, Index count) {
    for (Index i = 0; all && i < count; ++i)
      all = accepts(block.values[in_block + i], in_whole + i);
  });
  return all;
}

bool WrongResult::are_alike(const CombinedBlock& a, const CombinedBlock& b) const {
  bool all = true;
  map_->for_each_run(a.position, [&](Index in_block, Index in_whole, Index count) {
    for (Index i = 0; all && i < count; ++i) {
      all = closeness_.accepts(a.values.values[in_block + i], b.values.values[in_block + i],
                               2 * want_.bound_at(in_whole + i));
    }
  });
  return all;
}

bool WrongResult::is_near(double got, const Estimate& predicted, Index i) const {
  // The mistaken program has rounded a few times more.
  const double slack = 8 * format_of(limits_.digits).unit;
  const double value = predicted.value.values[i];
  const double bound = want_.bound_at(i) + predicted.bound_at(i) + slack * std::abs(value);
  return closeness_.accepts(got, value, bound) || (want_.is_excused(i) && !std::isfinite(got));
}

WrongResult::Distance WrongResult::distance_to(const Estimate& predicted, const Layout* other,
                                               const std::vector<CombinedBlock>& blocks) const {
  Distance distance;
  for (const CombinedBlock& block : blocks) {
    const auto add_run = [&](Index in_block, Index in_whole, Index count) {
      for (Index i = in_whole; i < in_whole + count; ++i) {
        const double got = block.values.values[in_block + i - in_whole];
        const double value = predicted.value.values[i];
        const bool fits = is_near(got, predicted, i);
        distance.is_near &= fits;
        if (std::isfinite(got) && std::isfinite(value)) {
          distance.has_numbers = true;
          distance.squares += std::pow(static_cast<long double>(got) - value, 2);
        } else if (!fits) {
          distance.squares = HUGE_VAL;
        }
      }
    };
    if (other == nullptr) {
      map_->for_each_run(block.position, add_run);
    } else {
      for_each_shared_run(other->held_at(block.position), whole_box(other->shape), add_run);
    }
  }
  return distance;
}

// A prediction that takes nine tenths of the error away is right even if a few elements stray.
bool WrongResult::is_close(const Distance& distance) const {
  if (!distance.has_numbers || 10 * 10 * distance.squares >= own_squares_) return false;
  if (std::isinf(error_squares_)) return distance.is_near;
  return distance.squares * (distance.is_near ? 3 * 3 : 10 * 10) < error_squares_;
}

std::optional<long double> WrongResult::misfit_of(const Estimate& predicted) const {
  const Distance distance = distance_to(predicted, nullptr, combined_);
  return is_close(distance) ? std::optional(distance.squares) : std::nullopt;
}

bool WrongResult::may_be_in(const Layout& other) const {
  constexpr Index samples = 8;
  for (Index position = 0; position < other.mesh.size(); ++position) {
    const Block held = other.held_at(position);
    const Array& block = blocks_[position];
    if (block.size() != held.size() || (block.size() > 0 && block.shape != held.shape()))
      return false;
    for (Index n = 0; n < samples && block.size() > 0; ++n) {
      const Index i = (block.size() - 1) * n / (samples - 1);
      const Index offset = ravel(held.index_at(i), other.shape);
      if (!is_near(block.values[i], want_, offset)) return false;
    }
  }
  return true;
}

bool WrongResult::is_explained_as(const Layout& other) const {
  const Distance distance = distance_to(want_, &other, combine(other, blocks_, map_->dtype()));
  return distance.is_near && is_close(distance);
}

std::vector<Index> rank_counts(const Plan& plan) {
  std::set<Index> counts{plan.world_size};
  for (const Tensor& tensor : plan.tensors) {
    const Mesh& mesh = tensor.layout->mesh;
    counts.insert(mesh.size());
    counts.insert(mesh.shape().begin(), mesh.shape().end());
  }
  counts.erase(1);
  return {counts.begin(), counts.end()};
}

}  // namespace distop
