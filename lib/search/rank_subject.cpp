#include "search/rank_subject.hpp"

namespace distop {
namespace {

// JAX has no 64-bit integers unless it is told to.
bool is_same_dtype(const std::string& got, const std::string& wanted, bool has_own_layout) {
  return got == wanted || (has_own_layout && got == "int32" && wanted == "int64");
}

}  // namespace

RankSubject::RankSubject(const Plan& plan, Ranks& ranks, Words dtypes)
    : LiveSubject(plan), ranks_(ranks), dtypes_(std::move(dtypes)), loaded_(load_wholes(plan)) {
  for (const NamedValue& given : givens_of(plan)) {
    const Value& value = plan.values[given.value];
    for (Index position = 0; position < value.layout->mesh.size(); ++position)
      blocks_[given.value].push_back(Array::zeros(value.shape_at(position)));
    give(*this, given, loaded_);
  }
}

const Unreadable* RankSubject::unreadable(ValueId value) const {
  const auto found = unreadable_.find(value);
  return found == unreadable_.end() ? nullptr : &found->second;
}

void RankSubject::take_result(const NamedValue& named, const std::string& dtype,
                              const RankResult& result) {
  constexpr std::size_t most_problems = 4;
  const Layout& layout = *plan().values[named.value].layout;
  const bool is_gradient = named.tensor->role == Tensor::Role::input;
  Words problems;
  BlockList blocks;
  bool has_arrays = true;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Index rank = layout.mesh.rank_at(position);
    const Returned& got = result.blocks.at(rank);
    const Dims shape = layout.local_shape(position);
    const bool is_none = got.instead == "None";
    // Libraries write "nothing" as torch.empty(0), and DTensor's empty blocks have odd shapes.
    const bool is_nothing = got.instead.empty() && got.values.size() == 0 &&
                            (got.values.shape.size() == 1 || result.shape);
    if (volume(shape) == 0 && (is_none || is_nothing)) {
      blocks.push_back(Array::zeros(shape));
    } else if (is_none && is_gradient) {
      blocks.push_back(Array::zeros(shape));
      without_gradient_[static_cast<int>(named.tensor - plan().tensors.data())].push_back(rank);
    } else if (!got.instead.empty()) {
      problems.push_back(fmt::format("rank {} has returned {}, not a tensor.", rank, got.instead));
      has_arrays = false;
    } else if (got.values.shape != shape) {
      problems.push_back(fmt::format("rank {} has a block of shape {}, not {}.", rank,
                                     to_text(got.values.shape), to_text(shape)));
      blocks.push_back(got.values);
    } else if (!is_same_dtype(got.dtype, dtype, result.shape.has_value())) {
      problems.push_back(fmt::format("rank {} has a block in {}, not {}.", rank, got.dtype, dtype));
      has_arrays = false;
    } else {
      blocks.push_back(got.values);
    }
  }
  if (result.shape && *result.shape != layout.shape) {
    problems = {
        fmt::format("it has shape {}, not {}.", to_text(*result.shape), to_text(layout.shape))};
    has_arrays = false;
  }
  if (problems.empty()) {
    blocks_[named.value] = std::move(blocks);
    return;
  }
  problems.resize(std::min(problems.size(), most_problems));
  unreadable_[named.value] = {.why = join(problems, "\n"),
                              .is_missing = false,
                              .blocks = has_arrays ? std::move(blocks) : BlockList(),
                              .kind = Check::Kind::shape};
}

bool RankSubject::take(Direction direction, const std::vector<RankResult>& results) {
  const Step& step = plan().steps[0];
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (direction == Direction::forward) {
      const Tensor& output = plan().tensors[step.outputs[i].tensor];
      take_result({&output, output.value, output.name}, dtypes_[i], results[i]);
    } else if (const Tensor& input = plan().tensors[step.inputs[i].tensor]; input.differentiable) {
      take_result({&input, input.gradient, input.gradient_name()},
                  std::string(name_of(input.dtype)), results[i]);
    }
  }
  return unreadable_.empty();
}

void RankSubject::run(Direction direction) {
  const auto known = unreadable_;
  take(direction, ranks_.run(direction, plan(), blocks_));
  for (const auto& [value, unreadable] : unreadable_) {
    if (known.contains(value)) continue;
    RanksFailure failure;
    failure.check.kind = Check::Kind::shape;
    failure.check.passed = false;
    failure.check.aspect = "the adjoint test";
    failure.check.note = unreadable.why;
    throw std::move(failure);
  }
}

void RankSubject::blame_missing_gradients(std::vector<Check>& checks) const {
  for (const auto& [index, ranks] : without_gradient_) {
    const Tensor& input = plan().tensors[index];
    const auto check = std::ranges::find(checks, input.gradient_name(), &Check::tensor);
    if (check == checks.end() || check->passed || !check->worst) continue;
    // A rank may well have no summand.
    if (std::ranges::count(ranks, check->worst->rank) == 0 ||
        (input.gradient_layout->summands() > 1 && check->worst->got != 0))
      continue;
    check->kind = Check::Kind::shape;
    check->worst.reset();
    check->note =
        fmt::format("it is None on {}, and the right one is not zero.", ranks_text(ranks));
    check->diagnosis = fmt::format(
        "No gradient reaches {0}. The likely cause is a call that autograd does not record, such "
        "as a collective of torch.distributed, or a new nn.Parameter. If {0} needs none, say "
        "grads={{\"{0}\": None}}.",
        input.name);
    std::erase_if(checks, [&](const Check& other) {
      return other.kind == Check::Kind::adjoint && other.tensor == input.name;
    });
  }
}

}  // namespace distop
