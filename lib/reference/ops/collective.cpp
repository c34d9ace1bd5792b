#include "reference/engine/across_members.hpp"
#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

// Each member's result, put together from pieces of the members' tensors.
namespace distop::reference {
namespace {

struct Piece {
  Index member;
  Box box;  // within that member's tensor
};

Piece whole_of(const Problem& problem, Index member) {
  return {member, whole_box(problem.from.shapes[member].value_or(Dims{}))};
}

// By member: its place among those that hold a tensor.
std::vector<Index> arrays_of_members(const Problem& problem) {
  std::vector<Index> arrays;
  Index holders = 0;
  for (const std::optional<Dims>& shape : problem.from.shapes) {
    arrays.push_back(holders);
    if (shape) ++holders;
  }
  return arrays;
}

// The members that agree with `member` along every axis that is not in `over`.
std::vector<Index> group_of(const Problem& problem, Index member) {
  const Dims& grid = problem.from.grid;
  const Params& params = problem.params;
  Dims extents = grid;
  if (params.has("over")) {
    extents = Dims::filled(grid.size(), 1);
    for (int i = 0; i < params["over"].count(); ++i) {
      const int axis = from_front(params["over"].integer(i), grid.size());
      extents[axis] = grid[axis];
    }
  }
  const Dims own = unravel(member, grid);
  std::vector<Index> group;
  for_each_index(extents, [&](Dims at) {
    for (int axis = 0; axis < grid.size(); ++axis) {
      if (extents[axis] == 1) at[axis] = own[axis];
    }
    group.push_back(ravel(at, grid));
  });
  return group;
}

// What a collective does within a group. Axes go by the names of their parameters.
struct GroupRule {
  const char* cut_along = nullptr;   // if a member gets only its part of each tensor
  const char* join_along = nullptr;  // if the pieces are joined, and not added
  bool only_root_sends = false;
  bool only_root_receives = false;
  bool averages = false;
};

std::vector<Piece> pieces_within_group(const Problem& problem, const GroupRule& rule,
                                       Index member) {
  const Params& params = problem.params;
  const std::vector<Index> group = group_of(problem, member);
  const Index place = std::ranges::find(group, member) - group.begin();
  if (rule.only_root_receives && place != params["root"].integer()) return {};
  std::vector<Piece> pieces;
  for (const Index source : group) {
    if (rule.only_root_sends && source != group[params["root"].integer()]) continue;
    Box& box = pieces.emplace_back(whole_of(problem, source)).box;
    if (rule.cut_along == nullptr) continue;
    const int d = from_front(params[rule.cut_along].integer(), box.shape.size());
    box.set_range(d, balanced_part(box.range(d), place, std::ssize(group)));
  }
  return pieces;
}

// The two grids broadcast against each other, as arrays do.
std::vector<Piece> pieces_between_grids(const Problem& problem, Index member) {
  const auto oriented = [&](const Dims& dims, const char* flag) {
    Dims result;
    for (const Index value : dims)
      result.insert(problem.params[flag].flag() ? 0 : result.size(), value);
    return result;
  };
  const Dims to = oriented(unravel(member, problem.to_grid), "transpose_dest");
  const Dims to_extents = oriented(problem.to_grid, "transpose_dest");
  const Dims from_extents = oriented(problem.from.grid, "transpose_src");
  std::vector<Piece> pieces;
  for (Index source = 0; source < volume(problem.from.grid); ++source) {
    const Dims from = oriented(unravel(source, problem.from.grid), "transpose_src");
    bool connected = true;
    for (int back = 1; back <= std::min(from.size(), to.size()); ++back) {
      const int f = from.size() - back;
      const int t = to.size() - back;
      connected = connected && (from_extents[f] == 1 || to_extents[t] == 1 || from[f] == to[t]);
    }
    if (connected) pieces.push_back(whole_of(problem, source));
  }
  return pieces;
}

template <typename PiecesOf>
Multilinear assembled(const Problem& problem, const Dims& grid, const GroupRule& rule,
                      PiecesOf pieces_of) {
  const std::vector<Index> arrays = arrays_of_members(problem);
  Multilinear definition{.y = {.shapes = {}, .rankwise = true}, .terms = {}};
  for (Index member = 0; member < volume(grid); ++member) {
    const std::vector<Piece> pieces = pieces_of(member);
    if (pieces.empty()) continue;
    Dims shape = pieces[0].box.shape;
    Dims start = whole_box(shape).start;
    for (const auto& [source, box] : pieces) {
      Term& term = definition.terms.emplace_back(copied(box.shape, start, box.start));
      term.arrays = {std::ssize(definition.y.shapes), arrays[source], 0};
      if (rule.averages) term.weight = 1 / static_cast<double>(pieces.size());
      if (rule.join_along == nullptr) continue;
      const int d = from_front(problem.params[rule.join_along].integer(), shape.size());
      start[d] += box.shape[d];
      shape[d] = start[d];
    }
    definition.y.shapes.push_back(shape);
  }
  return definition;
}

Multilinear within_groups(const Problem& problem, const GroupRule& rule) {
  return assembled(problem, problem.from.grid, rule,
                   [&](Index member) { return pieces_within_group(problem, rule, member); });
}

Multilinear between_grids(const Problem& problem) {
  return assembled(problem, problem.to_grid, {},
                   [&](Index member) { return pieces_between_grids(problem, member); });
}

Definition by_rule(std::string name, const GroupRule& rule) {
  return define(std::move(name),
                [rule](const Problem& problem) { return within_groups(problem, rule); });
}

std::unique_ptr<ReferenceOp> all_reduce(const Problem& problem) {
  const std::string& reduce = problem.params["reduce"].word;
  if (reduce == "sum" || reduce == "avg")
    return make_reference(problem, within_groups(problem, {.averages = reduce == "avg"}));
  DISTOP_ASSERT(reduce == "max" || reduce == "min", "no reference reduces by " + reduce);
  const std::vector<Index> arrays = arrays_of_members(problem);
  Groups groups;
  for (Index member = 0; member < volume(problem.from.grid); ++member) {
    if (!problem.from.shapes[member]) continue;
    std::vector<Index>& group = groups.emplace_back();
    for (const Index other : group_of(problem, member)) group.push_back(arrays[other]);
  }
  return extreme_across_members(problem, std::move(groups), reduce == "max" ? 1 : -1);
}

}  // namespace

Family collective_ops() {
  return {by_rule("all_gather", {.join_along = "axis"}),
          by_rule("gather", {.join_along = "axis", .only_root_receives = true}),
          by_rule("reduce_scatter", {.cut_along = "axis"}),
          by_rule("scatter", {.cut_along = "axis", .only_root_sends = true}),
          by_rule("all_to_all", {.cut_along = "split_axis", .join_along = "concat_axis"}),
          {.name = "all_reduce", .make = all_reduce},
          define("broadcast", between_grids),
          define("sum_reduce", between_grids)};
}

}  // namespace distop::reference
