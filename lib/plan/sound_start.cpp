#include "plan/sound_start.hpp"

#include <set>

#include "plan/plan.hpp"

namespace distop {
namespace {

Case first_steps(Case chain, std::size_t count) {
  chain.steps.resize(count);
  chain.backward = false;
  std::set<std::string_view> used;
  for (const StepRequest& step : chain.steps) {
    used.insert(step.in.begin(), step.in.end());
    used.insert(step.out.begin(), step.out.end());
  }
  for (auto* tensors : {&chain.inputs, &chain.outputs, &chain.pinned})
    std::erase_if(*tensors, [&](const TensorRequest& each) { return !used.contains(each.name); });
  return chain;
}

bool can_be_planned(const Case& chain) {
  try {
    make_plan(chain);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::optional<Case> sound_start_of(const Case& chain) {
  std::size_t sound = 0;
  std::size_t refused = chain.steps.size();
  while (refused - sound > 1) {
    const std::size_t middle = (sound + refused) / 2;
    if (can_be_planned(first_steps(chain, middle))) {
      sound = middle;
    } else {
      refused = middle;
    }
  }
  if (sound == 0) return std::nullopt;
  return first_steps(chain, sound);
}

}  // namespace distop
