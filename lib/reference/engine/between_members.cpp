#include "reference/engine/between_members.hpp"

#include <map>

namespace distop::reference {
namespace {

class MemberEvaluator final : public Evaluator {
 public:
  MemberEvaluator(const ReferenceOp& op, const BetweenMembers::Side& side, Query query,
                  Resources resources)
      : op_(op),
        side_(side),
        query_(std::move(query)),
        resources_(std::move(resources)),
        room_(resources_.most),
        readers_(side.first_alike.size()) {
    for (const Index first : side.first_alike) ++readers_[first];
  }

  Index tile_size() const override { return resources_.light_tile(); }
  double cost(const Patch& tile) const override {
    return static_cast<double>(volume(tile.box.shape));
  }

  // What several members get is summed once, and kept while there is room.
  Estimate evaluate(const Patch& tile, const Team& team) override {
    const Index first = side_.first_alike[tile.array];
    std::vector<Index> key = key_of({first, tile.box});
    if (const auto found = kept_.find(key); found != kept_.end()) return use(found);
    Estimate estimate = sums_of(first).evaluate({first, tile.box}, team);
    if (readers_[first] > 1 && estimate.value.size() <= room_) {
      room_ -= estimate.value.size();
      kept_.emplace(std::move(key), Kept{estimate, readers_[first] - 1});
    }
    return estimate;
  }

 private:
  struct Kept {
    Estimate estimate;
    Index readers_left;
  };
  using Shelf = std::map<std::vector<Index>, Kept>;  // by array and box

  Estimate use(Shelf::iterator found) {
    if (--found->second.readers_left > 0) return found->second.estimate;
    room_ += found->second.estimate.value.size();
    return std::move(kept_.extract(found).mapped().estimate);
  }

  Evaluator& sums_of(Index array) {
    if (array != array_) {
      array_ = array;
      terms_.terms = side_.terms_of(array);
      sums_ = evaluator_of_terms(op_, terms_, query_, resources_);
    }
    return *sums_;
  }

  const ReferenceOp& op_;
  const BetweenMembers::Side& side_;
  Query query_;
  Resources resources_;
  Index room_;
  std::vector<Index> readers_;  // by array: how many have its result
  Shelf kept_;
  Index array_ = none;  // the one that these two are of
  Multilinear terms_;
  std::unique_ptr<Evaluator> sums_;
};

class BetweenMembersOp final : public ReferenceOp {
 public:
  BetweenMembersOp(const Problem& problem, BetweenMembers definition)
      : ReferenceOp(problem, {definition.y}), definition_(std::move(definition)) {}

  std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const override {
    const bool is_gradient = query.kind == Query::Kind::gradient;
    return std::make_unique<MemberEvaluator>(
        *this, is_gradient ? definition_.gradient : definition_.output, std::move(query),
        resources);
  }
  std::optional<std::vector<int>> cofactors(int /*input*/) const override {
    return std::vector<int>();
  }

 private:
  BetweenMembers definition_;
};

}  // namespace

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, BetweenMembers definition) {
  return std::make_unique<BetweenMembersOp>(problem, std::move(definition));
}

}  // namespace distop::reference
