#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

Multilinear permute(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  Dims y;
  Term term;
  for (int d = 0; d < x.size(); ++d) {
    const int source = from_front(problem.params["perm"].integer(d), x.size());
    y.push_back(x[source]);
    term.axes.push_back(along(x[source], {d, source, none}));
  }
  return {.y = {{y}}, .terms = {term}};
}

Multilinear concat(const Problem& problem) {
  Dims y = problem.inputs[0];
  const int axis = from_front(problem.params["axis"].integer(), y.size());
  std::vector<Term> terms;
  Dims start = whole_box(y).start;
  for (const Dims& input : problem.inputs) {
    terms.push_back(copied(input, start, whole_box(input).start));
    terms.back().a = static_cast<int>(terms.size()) - 1;
    start[axis] += input[axis];
  }
  y[axis] = start[axis];
  return {.y = {{y}}, .terms = terms, .side_by_side = true};
}

Multilinear slice(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const int axis = from_front(problem.params["axis"].integer(), x.size());
  const auto index = [&](const char* name) {
    const Index stated = problem.params.has(name) ? problem.params[name].integer() : x[axis];
    return stated < 0 ? std::max<Index>(stated + x[axis], 0) : std::min(stated, x[axis]);
  };
  Box box = whole_box(x);
  box.start[axis] = index("start");
  box.shape[axis] = std::max<Index>(index("stop") - index("start"), 0);
  return {.y = {{box.shape}}, .terms = {copied(box.shape, whole_box(x).start, box.start)}};
}

}  // namespace

Family rearranging_ops() {
  return {define("permute", permute), define("concat", concat), define("slice", slice)};
}

}  // namespace distop::reference
