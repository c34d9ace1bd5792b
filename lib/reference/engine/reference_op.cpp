#include "reference/engine/reference_op.hpp"

namespace distop::reference {
namespace {

class KnownEvaluator final : public Evaluator {
 public:
  explicit KnownEvaluator(Estimate whole) : whole_(std::move(whole)) {}

  Index tile_size() const override { return default_tile; }
  double cost(const Patch& tile) const override {
    return static_cast<double>(volume(tile.box.shape));
  }

  Estimate evaluate(const Patch& tile, const Team& /*team*/) override {
    const Box all = whole_box(whole_.value.shape);
    Estimate part{Array::zeros(tile.box.shape), std::vector<double>(volume(tile.box.shape))};
    copy_shared(all, whole_.value.values.data(), tile.box, part.value.values.data());
    copy_shared(all, whole_.bound.data(), tile.box, part.bound.data());
    if (whole_.excused.empty()) return part;
    part.excused.resize(part.value.size());
    copy_shared(all, whole_.excused.begin(), tile.box, part.excused.begin());
    return part;
  }

 private:
  Estimate whole_;
};

}  // namespace

std::vector<Index> key_of(const Patch& patch) {
  std::vector<Index> key{patch.array};
  for (const Dims& dims : {patch.box.start, patch.box.shape})
    key.insert(key.end(), dims.begin(), dims.end());
  return key;
}

std::unique_ptr<Evaluator> evaluator_of(Estimate whole) {
  return std::make_unique<KnownEvaluator>(std::move(whole));
}

Form form_of_members(const Members& members) {
  Form form{{}, true};
  for (const std::optional<Dims>& shape : members.shapes) {
    if (shape) form.shapes.push_back(*shape);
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
  if (!problem.from.shapes.empty()) inputs_ = {form_of_members(problem.from)};
}

}  // namespace distop::reference
