#include "reference/engine/reference_op.hpp"

namespace distop::reference {

Form form_of_members(const Members& members) {
  Form form{{}, true};
  for (const std::optional<Box>& box : members.boxes) {
    if (box) form.shapes.push_back(box->shape);
  }
  return form;
}

double cost_of_reading(const Dims& part, const Dims& whole) {
  int last = part.size() - 1;
  while (last > 0 && part[last] == whole[last]) --last;
  return static_cast<double>(volume(part)) + 32 * static_cast<double>(volume(part.slice(0, last)));
}

ReferenceOp::ReferenceOp(const Problem& problem, std::vector<Form> outputs)
    : outputs_(std::move(outputs)) {
  for (const Dims& shape : problem.inputs) inputs_.push_back({{shape}});
  if (!problem.from.boxes.empty()) inputs_ = {form_of_members(problem.from)};
}

}  // namespace distop::reference
