#include <algorithm>

#include "reference/definitions.hpp"

// Each member's result, put together from pieces of the members' tensors.
namespace distop::reference {
namespace {

struct Piece {
  Index member;
  Box box;  // within that member's tensor
};

class Collective {
 public:
  explicit Collective(const Problem& problem) : problem_(problem), arrays_{0} {
    for (const std::optional<Box>& box : problem.from.boxes)
      arrays_.push_back(arrays_.back() + (box ? 1 : 0));
  }

  Index array_of(Index member) const { return arrays_[member]; }
  Dims shape_of(Index member) const { return problem_.from.boxes[member].value_or(Box{}).shape; }

  // The members that agree with `member` along every axis that is not in `over`.
  std::vector<Index> group_of(Index member) const {
    const Dims& grid = problem_.from.grid;
    const Params& params = problem_.params;
    Dims extents = params.has("over") ? Dims::filled(grid.size(), 1) : grid;
    for (int i = 0; params.has("over") && i < params["over"].count(); ++i) {
      const int axis = from_front(params["over"].integer(i), grid.size());
      extents[axis] = grid[axis];
    }
    std::vector<Index> group;
    for_each_index(extents, [&](Dims at) {
      for (int axis = 0; axis < grid.size(); ++axis) {
        if (extents[axis] == 1) at[axis] = unravel(member, grid)[axis];
      }
      group.push_back(ravel(at, grid));
    });
    return group;
  }

  std::vector<Piece> pieces_within_group(Index member) const {
    const std::string& op = problem_.op;
    std::vector<Index> group = group_of(member);
    const Index parts = std::ssize(group);
    const Index me = std::ranges::find(group, member) - group.begin();
    if (op == "gather" && me != problem_.params["root"].integer()) return {};
    if (op == "scatter") group = {group[problem_.params["root"].integer()]};
    std::vector<Piece> pieces;
    for (const Index source : group) {
      Box box = whole_box(shape_of(source));
      if (op.ends_with("scatter") || op == "all_to_all") {
        const int d = axis(op == "all_to_all" ? "split_axis" : "axis", box.shape.size());
        const Index n = box.shape[d];
        const auto length = [&](Index part) { return n / parts + (part < n % parts ? 1 : 0); };
        for (Index part = 0; part < me; ++part) box.start[d] += length(part);
        box.shape[d] = length(me);
      }
      pieces.push_back({source, box});
    }
    return pieces;
  }

  std::vector<Piece> pieces_between_grids(Index member) const {
    const Dims to = coordinates(member, problem_.to.grid, "transpose_dest");
    const Dims to_extents = oriented(problem_.to.grid, "transpose_dest");
    const Dims from_extents = oriented(problem_.from.grid, "transpose_src");
    std::vector<Piece> pieces;
    for (Index source = 0; source < volume(problem_.from.grid); ++source) {
      const Dims from = coordinates(source, problem_.from.grid, "transpose_src");
      bool connected = true;
      for (int back = 1; back <= std::min(from.size(), to.size()); ++back) {
        const int f = from.size() - back;
        const int t = to.size() - back;
        connected = connected && (from_extents[f] == 1 || to_extents[t] == 1 || from[f] == to[t]);
      }
      if (connected) pieces.push_back({source, whole_box(shape_of(source))});
    }
    return pieces;
  }

  // The axis along which the pieces are joined; -1 where they are summed.
  int joining_axis(int ndim) const {
    if (problem_.op == "all_to_all") return axis("concat_axis", ndim);
    return problem_.op.ends_with("gather") ? axis("axis", ndim) : -1;
  }

 private:
  int axis(const char* name, int ndim) const {
    return from_front(problem_.params[name].integer(), ndim);
  }
  Dims oriented(const Dims& dims, const char* flag) const {
    Dims result;
    for (const Index value : dims)
      result.insert(problem_.params[flag].flag() ? 0 : result.size(), value);
    return result;
  }
  Dims coordinates(Index member, const Dims& grid, const char* flag) const {
    return oriented(unravel(member, grid), flag);
  }

  const Problem& problem_;
  std::vector<Index> arrays_;
};

}  // namespace

Multilinear collective(const Problem& problem) {
  const Collective members(problem);
  const bool between = problem.params.has("transpose_src");
  const bool averages = problem.params.has("reduce") && problem.params["reduce"].word == "avg";
  Multilinear definition{{{}, true}, {}};
  for (Index member = 0; member < volume(between ? problem.to.grid : problem.from.grid); ++member) {
    const std::vector<Piece> pieces =
        between ? members.pieces_between_grids(member) : members.pieces_within_group(member);
    if (pieces.empty()) continue;
    Dims shape = pieces[0].box.shape;
    const int joining = members.joining_axis(shape.size());
    for (std::size_t i = 1; joining >= 0 && i < pieces.size(); ++i) {
      shape[joining] += pieces[i].box.shape[joining];
    }
    Dims start = whole_box(shape).start;
    for (const auto& [source, box] : pieces) {
      Term& term = definition.terms.emplace_back(copied(box.shape, start, box.start));
      term.arrays = {std::ssize(definition.y.shapes), members.array_of(source), 0};
      if (averages) {
        term.axes.push_back(along(1, {none, none, none}));
        term.axes.back().runs[0].weight = 1 / static_cast<double>(pieces.size());
      }
      if (joining >= 0) start[joining] += box.shape[joining];
    }
    definition.y.shapes.push_back(shape);
  }
  return definition;
}

std::vector<std::vector<Index>> groups_of_arrays(const Problem& problem) {
  const Collective members(problem);
  std::vector<std::vector<Index>> groups;
  for (Index member = 0; member < volume(problem.from.grid); ++member) {
    if (!problem.from.boxes[member]) continue;
    for (Index& other : groups.emplace_back(members.group_of(member)))
      other = members.array_of(other);
  }
  return groups;
}

}  // namespace distop::reference
