#include "check/against.hpp"

#include <filesystem>

#include "check/diagnosis.hpp"
#include "core/npy.hpp"

namespace distop {
namespace {

// What a program left for one value. A block that is missing or misshapen is named in `problems`.
struct Submitted {
  BlockList blocks;
  Words problems;
};

Submitted read_blocks(const Layout& layout, const std::string& folder, const std::string& name) {
  Submitted submitted;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Dims shape = layout.block(position).shape;
    const std::string path = folder + "/" + block_file(name, layout.mesh.rank_at(position));
    Array& block = submitted.blocks.emplace_back(Array{shape, {}});
    if (volume(shape) == 0 && !std::filesystem::exists(path)) continue;
    try {
      block = read_npy(path);
      if (block.shape == shape || (block.size() == 0 && volume(shape) == 0)) continue;
      submitted.problems.push_back(
          fmt::format("{} has shape {}, not {}.", path, to_text(block.shape), to_text(shape)));
    } catch (const Error& error) {
      submitted.problems.emplace_back(error.what());
    }
  }
  return submitted;
}

// From the ranks' files, since those are what the program read.
void read_given(const Plan& plan, const Given& given, const std::string& folder, Wholes& wholes,
                Judge::Held& held) {
  const Placed placed = given.placed(plan);
  Submitted dumped = read_blocks(placed.layout(), folder, given.name);
  if (!dumped.problems.empty()) {
    fail(Code::io, given.tensor->path, "{} The folder must be a --dump of this same case.",
         dumped.problems[0]);
  }
  if (placed.layout().summands() > 1) held[given.value] = dumped.blocks;
  Array& whole = wholes[given.value] = Array::zeros(placed.whole_shape());
  for (const Combined& block :
       combine(placed.layout(), std::move(dumped.blocks), plan.source->dtype)) {
    placed.copy_into(whole, block.position, block.values.values);
  }
}

// The values between the steps are not known, so each is moved by its bound, in several ways and
// in both directions. What that does to the results is allowed on top of their own bounds.
Wholes slack_between_steps(const Plan& plan, Backend& backend, JudgeOptions options,
                           const Wholes& given, const Judge::Held& summands,
                           const std::vector<Given>& results) {
  const auto rounds = [](const Tensor& t) {
    return t.role == Tensor::Role::input && t.layout->reduce != Reduce::sum;
  };
  Wholes slack;
  if (plan.steps.size() == 1 && std::ranges::none_of(plan.tensors, rounds)) return slack;
  Judge still(plan, backend, options, given);
  still.judge(summands);
  for (const int disturbance : {1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6}) {
    options.disturbance = disturbance;
    Judge moved(plan, backend, options, given);
    moved.judge(summands);
    for (const Given& result : results) {
      const Array& from = still.wanted(result.value)->value;
      Array& most = slack.try_emplace(result.value, Array::zeros(from.shape)).first->second;
      for (Index i = 0; i < from.size(); ++i) {
        most.values[i] =
            std::max(most.values[i],
                     2 * std::abs(moved.wanted(result.value)->value.values[i] - from.values[i]));
      }
    }
  }
  return slack;
}

}  // namespace

std::string block_file(const std::string& name, Index rank) {
  return fmt::format("{}.rank{}.npy", name, rank);
}

Verdict check_against(const Plan& plan, Backend& backend, JudgeOptions options,
                      const std::string& folder) {
  options.foreign = true;
  Wholes given;
  Judge::Held held;
  for (const Given& one : givens_of(plan)) read_given(plan, one, folder, given, held);
  std::vector<Given> results;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role == Tensor::Role::output)
      results.push_back({&tensor, tensor.value, tensor.name});
    if (tensor.role == Tensor::Role::input && tensor.differentiable) {
      results.push_back({&tensor, tensor.gradient, "d" + tensor.name});
    }
  }
  const Wholes slack = slack_between_steps(plan, backend, options, given, held, results);

  Verdict verdict;
  for (const Given& result : results) {
    const Layout& layout = result.placed(plan).layout();
    Submitted submitted = read_blocks(layout, folder + "/results", result.name);
    if (submitted.problems.empty()) {
      held[result.value] = std::move(submitted.blocks);
      continue;
    }
    Check& check = verdict.checks.emplace_back();
    check.tensor = result.name;
    check.passed = false;
    submitted.problems.resize(std::min<std::size_t>(submitted.problems.size(), 8));
    check.note = join(submitted.problems, " ") + diagnose_shapes(layout, submitted.blocks);
  }
  Judge judge(plan, backend, options, std::move(given));
  judge.judge(held, slack);
  for (Check& check : judge.checks()) {
    const auto result = std::ranges::find(results, check.tensor, &Given::name);
    if (!check.passed && check.subject.empty() && result != results.end()) {
      check.note = diagnose(plan, *result, held[result->value], *judge.wanted(result->value));
    }
    verdict.checks.push_back(check);
  }
  if (judge.uses_backend()) verdict.reference = "backend";
  return verdict;
}

}  // namespace distop
