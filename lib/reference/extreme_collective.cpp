#include <map>

#include "reference/definitions.hpp"

// all_reduce by max or min: its rows run across the members of a group.
namespace distop::reference {
namespace {

using Groups = std::vector<std::vector<Index>>;  // by array

class GroupEvaluator final : public Evaluator {
 public:
  GroupEvaluator(const Groups& groups, double sign, Result result, const Means& means)
      : groups_(groups),
        sign_(sign),
        result_(std::move(result)),
        tile_size_(means.light_tile()),
        room_(means.most) {}

  Index tile_size() const override { return tile_size_; }
  double cost(const Patch& tile) const override {
    return static_cast<double>(volume(tile.box.shape));
  }

  Estimate evaluate(const Patch& tile, const Team& /*team*/) override {
    // The members of a group share their rows, so those are kept while there is room.
    std::vector<Index> key{groups_[tile.array][0]};
    for (const Dims& dims : {tile.box.start, tile.box.shape})
      key.insert(key.end(), dims.begin(), dims.end());
    const auto [found, is_new] = kept_.try_emplace(key);
    const Rows& rows = is_new ? found->second = rows_of(tile) : found->second;
    const bool is_gradient = result_.kind == Result::Kind::gradient;
    const Numbers x = is_gradient ? read(tile, result_.inputs[0], {}) : Numbers();
    const Numbers numbers = tabulate(rows.extremes.size(), [&](std::size_t i) {
      return is_gradient ? rows.extremes[i].gradient(x[i], sign_, rows.dy[i])
                         : rows.extremes[i].value(sign_);
    });
    if (is_new) room_ -= std::ssize(numbers);
    if (is_new && room_ < 0) kept_.erase(found);
    return estimate_of(result_, tile.box.shape, numbers);
  }

 private:
  struct Rows {
    std::vector<Extreme> extremes;
    Numbers dy;  // summed over the group
  };

  Rows rows_of(const Patch& tile) const {
    std::vector<Extreme> extremes(volume(tile.box.shape));
    std::vector<Tally> dys(result_.dy ? extremes.size() : 0);
    Numbers one(1);
    for (const Index array : groups_[tile.array]) {
      const Numbers x = read({array, tile.box}, result_.inputs[0],
                             result_.directions.empty() ? Reader{} : result_.directions[0]);
      for (std::size_t i = 0; i < x.size(); ++i) extremes[i].add(one = {x[i]}, sign_);
      const Numbers dy = result_.dy ? read({array, tile.box}, result_.dy, {}) : Numbers();
      for (std::size_t i = 0; i < dy.size(); ++i) dys[i].add(one = {dy[i]});
    }
    return {std::move(extremes),
            tabulate(dys.size(), [&](std::size_t i) { return dys[i].total(); })};
  }

  static Numbers read(const Patch& patch, const Reader& of_values, const Reader& of_slopes) {
    std::vector<double> values(volume(patch.box.shape));
    std::vector<double> slopes(values.size());
    if (of_values) of_values.read(patch, values.data());
    if (of_slopes) of_slopes.read(patch, slopes.data());
    return tabulate(values.size(), [&](std::size_t i) { return Number(values[i], slopes[i]); });
  }

  const Groups& groups_;
  double sign_;
  Result result_;
  Index tile_size_;
  Index room_;
  std::map<std::vector<Index>, Rows> kept_;  // by group and box
};

class GroupMeaning final : public Meaning {
 public:
  explicit GroupMeaning(const Problem& problem)
      : Meaning(problem, {form_of_members(problem.from)}),
        sign_(problem.params["reduce"].word == "max" ? 1 : -1),
        groups_(groups_of_arrays(problem)) {}

  std::unique_ptr<Evaluator> evaluator(Result result, const Means& means) const override {
    return std::make_unique<GroupEvaluator>(groups_, sign_, std::move(result), means);
  }

 private:
  double sign_;
  Groups groups_;
};

}  // namespace

std::unique_ptr<Meaning> all_reduce_extreme(const Problem& problem) {
  return std::make_unique<GroupMeaning>(problem);
}

}  // namespace distop::reference
