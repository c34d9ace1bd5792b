#include "reference/engine/across_members.hpp"

#include <map>

#include "reference/engine/formula_estimate.hpp"
#include "reference/engine/row_formula.hpp"

namespace distop::reference {
namespace {

class GroupEvaluator final : public Evaluator {
 public:
  GroupEvaluator(const Groups& groups, double sign, Query query, const Resources& resources)
      : sign_(sign),
        query_(std::move(query)),
        tile_size_(resources.light_tile()),
        room_(resources.most),
        group_of_(groups.size() * groups[0].size()) {
    for (const std::vector<Index>& group : groups) {
      for (const Index array : group) group_of_[array] = &group;
    }
  }

  Index tile_size() const override { return tile_size_; }
  double cost(const Patch& tile) const override {
    return static_cast<double>(volume(tile.box.shape));
  }

  Estimate evaluate(const Patch& tile, const Team& /*team*/) override {
    const Precision precision = precision_of_formulas(query_);
    const Computing scope(precision);
    // The members of a group share their rows, so those are kept while there is room.
    const Index first = group_of_[tile.array]->front();
    const auto [found, is_new] = kept_.try_emplace(key_of({first, tile.box}));
    if (is_new) found->second = rows_of(tile);
    const Rows& rows = found->second;
    const bool is_gradient = query_.kind == Query::Kind::gradient;
    const Numbers x = is_gradient ? read(tile, query_.inputs[0], {}) : Numbers();
    const Numbers numbers = tabulate(std::ssize(rows.extremes), [&](Index i) {
      return is_gradient ? rows.extremes[i].gradient(x[i], sign_, rows.dy[i])
                         : rows.extremes[i].value(sign_);
    });
    if (is_new) room_ -= std::ssize(numbers);
    if (is_new && room_ < 0) kept_.erase(found);
    return estimate_of(query_, tile.box.shape, numbers);
  }

 private:
  struct Rows {
    std::vector<Extreme> extremes;
    Numbers dy;  // summed over the group
  };

  Rows rows_of(const Patch& tile) const {
    std::vector<Extreme> extremes(volume(tile.box.shape));
    const bool is_gradient = query_.kind == Query::Kind::gradient;
    std::vector<RunningSum> dys(is_gradient ? extremes.size() : 0);
    Numbers one(1);
    for (const Index array : *group_of_[tile.array]) {
      const Numbers x = read({array, tile.box}, query_.inputs[0],
                             query_.directions.empty() ? Reader{} : query_.directions[0]);
      for (std::size_t i = 0; i < x.size(); ++i) extremes[i].add(x[i], sign_);
      if (!is_gradient) continue;
      const Numbers dy = read({array, tile.box}, query_.output_gradients[0], {});
      for (std::size_t i = 0; i < dy.size(); ++i) {
        one[0] = dy[i];
        dys[i].add(one);
      }
    }
    const auto members = static_cast<double>(group_of_[tile.array]->size());
    return {std::move(extremes),
            tabulate(std::ssize(dys), [&](Index i) { return dys[i].total(members); })};
  }

  static Numbers read(const Patch& patch, const Reader& of_values, const Reader& of_slopes) {
    std::vector<double> values(volume(patch.box.shape));
    std::vector<double> slopes(values.size());
    if (of_values) of_values.read(patch, values.data());
    if (of_slopes) of_slopes.read(patch, slopes.data());
    return tabulate(std::ssize(values), [&](Index i) { return Number(values[i], slopes[i]); });
  }

  double sign_;
  Query query_;
  Index tile_size_;
  Index room_;
  std::vector<const std::vector<Index>*> group_of_;  // by array
  std::map<std::vector<Index>, Rows> kept_;          // by group and box
};

class ExtremeOp final : public ReferenceOp {
 public:
  ExtremeOp(const Problem& problem, Groups groups, double sign)
      : ReferenceOp(problem, {form_of_members(problem.from)}),
        sign_(sign),
        groups_(std::move(groups)) {}

  std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const override {
    return std::make_unique<GroupEvaluator>(groups_, sign_, std::move(query), resources);
  }
  bool has_jumps() const override { return true; }

 private:
  double sign_;
  Groups groups_;
};

}  // namespace

std::unique_ptr<ReferenceOp> extreme_across_members(const Problem& problem, Groups groups,
                                                    double sign) {
  return std::make_unique<ExtremeOp>(problem, std::move(groups), sign);
}

}  // namespace distop::reference
