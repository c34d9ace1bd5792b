#include <map>
#include <numeric>

#include "reference/engine/across_members.hpp"
#include "reference/engine/between_members.hpp"
#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

// Each member's result, put together from pieces of the members' tensors.
namespace distop::reference {
namespace {

using Numbered = std::vector<Index>;

// By member: its place among those that hold a tensor.
Numbered arrays_of_members(const Problem& problem) {
  Numbered arrays;
  Index holders = 0;
  for (const std::optional<Dims>& shape : problem.from.shapes) {
    arrays.push_back(holders);
    if (shape) ++holders;
  }
  return arrays;
}

// The members of a grid in row-major order, apart by their coordinates along `across`.
Groups members_by(const Dims& grid, const Dims& across) {
  Index count = 1;
  for (const Index axis : across) count *= grid[axis];
  Groups groups(count);
  for (Index member = 0; member < volume(grid); ++member) {
    const Dims at = unravel(member, grid);
    Index group = 0;
    for (const Index axis : across) group = group * grid[axis] + at[axis];
    groups[group].push_back(member);
  }
  return groups;
}

// Members that agree along every axis that is not in `over`.
Groups groups_within_grid(const Problem& problem) {
  const Dims& grid = problem.from.grid;
  const Params& params = problem.params;
  Dims over;
  for (int i = 0; params.has("over") && i < params["over"].count(); ++i)
    over.push_back(from_front(params["over"].integer(i), grid.size()));
  Dims across;
  for (int axis = 0; params.has("over") && axis < grid.size(); ++axis) {
    if (!over.contains(axis)) across.push_back(axis);
  }
  return members_by(grid, across);
}

// What a collective does within a group. Axes go by the names of their parameters.
struct GroupRule {
  const char* cut_along = nullptr;   // if a member gets only its part of each tensor
  const char* join_along = nullptr;  // if the pieces are joined, and not added
  bool only_root_sends = false;
  bool only_root_receives = false;
  bool averages = false;
};

// Each receiver of a group gets a piece from each of the group's senders.
class Deliveries {
 public:
  // Both are lists of members, by group.
  Deliveries(const Problem& problem, const GroupRule& rule, const Groups& senders,
             const Groups& receivers)
      : x_(form_of_members(problem.from).shapes), averages_(rule.averages) {
    const auto axis_of = [&](const char* name) {
      return name == nullptr ? -1 : from_front(problem.params[name].integer(), x_[0].size());
    };
    cut_ = axis_of(rule.cut_along);
    join_ = axis_of(rule.join_along);
    seat_senders(senders, arrays_of_members(problem));
    seat_receivers(receivers);
  }

  Form y() const {
    Form form{.shapes = {}, .rankwise = true};
    for (const auto& [group, place] : y_seats_) {
      const Index last = std::ssize(group->senders) - 1;
      Dims& shape = form.shapes.emplace_back(piece(*group, last, place).shape);
      if (join_ >= 0) shape[join_] += start_in_y(*group, last, shape[join_]);
    }
    return form;
  }

  std::vector<Term> terms_into(Index y_array) const {
    const auto& [group, place] = y_seats_[y_array];
    std::vector<Term> terms;
    terms.reserve(group->senders.size());
    for (Index sender = 0; sender < std::ssize(group->senders); ++sender)
      terms.push_back(term(*group, sender, place));
    return terms;
  }

  std::vector<Term> terms_from(Index x_array) const {
    const auto& [group, place] = x_seats_[x_array];
    if (group == nullptr) return {};
    // Of a balanced cut, only the last parts can be empty.
    Index count = std::ssize(group->receivers);
    if (cut_ >= 0) count = std::min(count, x_[x_array][cut_]);
    std::vector<Term> terms;
    terms.reserve(count);
    for (Index receiver = 0; receiver < count; ++receiver)
      terms.push_back(term(*group, place, receiver));
    return terms;
  }

  Numbered first_with_same_y() const { return first_alike(y_seats_, &Group::receivers, cut_ < 0); }
  Numbered first_with_same_dx() const { return first_alike(x_seats_, &Group::senders, join_ < 0); }

 private:
  struct Group {
    Numbered senders;    // arrays of x
    Numbered receivers;  // arrays of y
    Numbered starts;     // of the senders' whole tensors, if they are joined
  };
  struct Seat {
    const Group* group = nullptr;
    Index place = 0;
  };

  static Numbered first_alike(const std::vector<Seat>& seats, Numbered Group::*side,
                              bool are_alike) {
    Numbered firsts(seats.size());
    std::iota(firsts.begin(), firsts.end(), 0);
    for (std::size_t array = 0; are_alike && array < seats.size(); ++array) {
      if (seats[array].group != nullptr) firsts[array] = (seats[array].group->*side)[0];
    }
    return firsts;
  }

  void seat_senders(const Groups& senders, const Numbered& arrays) {
    groups_.resize(senders.size());
    x_seats_.resize(x_.size());
    for (std::size_t g = 0; g < senders.size(); ++g) {
      Group& group = groups_[g];
      Index start = 0;
      for (const Index member : senders[g]) {
        const Index array = arrays[member];
        x_seats_[array] = {&group, std::ssize(group.senders)};
        group.senders.push_back(array);
        group.starts.push_back(start);
        if (join_ >= 0) start += x_[array][join_];
      }
    }
  }

  // y has an array for each receiver, in the order of its grid.
  void seat_receivers(const Groups& receivers) {
    std::map<Index, Group*> in_order;
    for (std::size_t g = 0; g < receivers.size(); ++g) {
      for (const Index member : receivers[g]) in_order.emplace(member, &groups_[g]);
    }
    for (const auto& [member, group] : in_order) {
      y_seats_.push_back({group, std::ssize(group->receivers)});
      group->receivers.push_back(std::ssize(y_seats_) - 1);
    }
  }

  // Within the sender's tensor.
  Box piece(const Group& group, Index sender, Index receiver) const {
    Box box = whole_box(x_[group.senders[sender]]);
    if (cut_ >= 0)
      box.set_range(cut_, balanced_part(box.range(cut_), receiver, std::ssize(group.receivers)));
    return box;
  }

  // Tensors that are cut along the axis that joins them have one shape.
  Index start_in_y(const Group& group, Index sender, Index length) const {
    return join_ == cut_ ? sender * length : group.starts[sender];
  }

  Term term(const Group& group, Index sender, Index receiver) const {
    const Box box = piece(group, sender, receiver);
    Dims start = whole_box(box.shape).start;
    if (join_ >= 0) start[join_] = start_in_y(group, sender, box.shape[join_]);
    Term made = copied(box.shape, start, box.start);
    made.arrays = {group.receivers[receiver], group.senders[sender], 0};
    if (averages_) made.weight = 1 / static_cast<double>(group.senders.size());
    return made;
  }

  std::vector<Dims> x_;
  bool averages_;
  int cut_ = -1;
  int join_ = -1;
  std::vector<Group> groups_;
  std::vector<Seat> x_seats_;  // these two by array
  std::vector<Seat> y_seats_;
};

std::unique_ptr<ReferenceOp> delivering(const Problem& problem, const GroupRule& rule,
                                        const Groups& senders, const Groups& receivers) {
  const auto all = std::make_shared<const Deliveries>(problem, rule, senders, receivers);
  return make_reference(
      problem,
      BetweenMembers{
          .y = all->y(),
          .output = {std::bind_front(&Deliveries::terms_into, all), all->first_with_same_y()},
          .gradient = {std::bind_front(&Deliveries::terms_from, all), all->first_with_same_dx()}});
}

std::unique_ptr<ReferenceOp> within_groups(const Problem& problem, const GroupRule& rule) {
  const auto members = [&](bool only_root) {
    Groups groups = groups_within_grid(problem);
    if (!only_root) return groups;
    for (Numbered& group : groups) group = {group[problem.params["root"].integer()]};
    return groups;
  };
  return delivering(problem, rule, members(rule.only_root_sends), members(rule.only_root_receives));
}

// The two grids broadcast against each other, as arrays do. A sender and a receiver are connected
// if they agree along the axes where neither grid is 1.
std::unique_ptr<ReferenceOp> between_grids(const Problem& problem) {
  const Dims& from = problem.from.grid;
  const Dims& to = problem.to_grid;
  const auto from_the_back = [&](const Dims& grid, int back, const char* flag) {
    return problem.params[flag].flag() ? back : grid.size() - 1 - back;
  };
  Dims from_axes;
  Dims to_axes;
  for (int back = 0; back < std::min(from.size(), to.size()); ++back) {
    const int f = from_the_back(from, back, "transpose_src");
    const int t = from_the_back(to, back, "transpose_dest");
    if (from[f] == 1 || to[t] == 1) continue;
    from_axes.push_back(f);
    to_axes.push_back(t);
  }
  return delivering(problem, {}, members_by(from, from_axes), members_by(to, to_axes));
}

Definition by_rule(std::string name, const GroupRule& rule) {
  return {.name = std::move(name),
          .make = [rule](const Problem& problem) { return within_groups(problem, rule); }};
}

std::unique_ptr<ReferenceOp> all_reduce(const Problem& problem) {
  const std::string& reduce = problem.params["reduce"].word;
  if (reduce == "sum" || reduce == "avg")
    return within_groups(problem, {.averages = reduce == "avg"});
  DISTOP_ASSERT(reduce == "max" || reduce == "min", "no reference reduces by " + reduce);
  // Every member takes part, so members and arrays are numbered alike.
  return extreme_across_members(problem, groups_within_grid(problem), reduce == "max" ? 1 : -1);
}

}  // namespace

Family collective_ops() {
  return {by_rule("all_gather", {.join_along = "axis"}),
          by_rule("gather", {.join_along = "axis", .only_root_receives = true}),
          by_rule("reduce_scatter", {.cut_along = "axis"}),
          by_rule("scatter", {.cut_along = "axis", .only_root_sends = true}),
          by_rule("all_to_all", {.cut_along = "split_axis", .join_along = "concat_axis"}),
          {.name = "all_reduce", .make = all_reduce},
          {.name = "broadcast", .make = between_grids},
          {.name = "sum_reduce", .make = between_grids}};
}

}  // namespace distop::reference
