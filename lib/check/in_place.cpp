#include "check/in_place.hpp"

#include "check/allclose.hpp"
#include "check/given.hpp"
#include "ops/registry.hpp"

namespace distop {
namespace {

// The part of a Check that travels.
struct Finding {
  Index elements;
  Index mismatches;
  double max_abs_error;
  Box region;
  Mismatch worst;
};

Check compare(Executor& executor, ValueId value, const Source& source, const std::string& name) {
  const Plan& plan = executor.plan();
  const Placed placed(plan, value, false);
  Comparison comparison(placed, Closeness(plan.source->dtype, plan.source->tolerance));
  executor.world().together([&] {
    executor.throw_if_failed();
    std::vector<double> want;
    for (const LocalBlock& block : executor.storage().blocks(value)) {
      read_block(executor.backend(), block.view, [&](Range within, const double* got) {
        const auto compare_run = [&](Index in_block, Index in_whole, Index count) {
          want.resize(count);
          source.make(in_whole, count, want.data());
          comparison.add_run(block.position, in_block, in_whole, count,
                             got + (in_block - within.start), want.data(), nullptr);
        };
        placed.for_each_run(block.position, compare_run, within);
      });
    }
  });
  const Check& own = comparison.check();
  const Finding finding{own.elements, own.mismatches, own.max_abs_error, own.region,
                        own.worst.value_or(Mismatch{})};
  Check check;
  check.tensor = name;
  for (const std::string& bytes : executor.world().gather(to_bytes<Finding>({finding}))) {
    const Finding found = from_bytes<Finding>(bytes)[0];
    Check theirs;
    std::tie(theirs.elements, theirs.mismatches, theirs.max_abs_error, theirs.region) =
        std::tie(found.elements, found.mismatches, found.max_abs_error, found.region);
    if (found.mismatches > 0) theirs.worst = found.worst;
    merge_into(check, theirs);
  }
  return check;
}

}  // namespace

bool is_checked_in_place(const Plan& plan) {
  constexpr Index smallest = 1 << 20;
  if (plan.source->chain || plan.steps[0].request->op->name != "repartition") return false;
  const Tensor& x = plan.tensors[0];
  const Tensor& y = plan.tensors[1];
  const bool whole_blocks =
      y.layout->summands() == 1 && (!x.gradient_layout || x.gradient_layout->summands() == 1);
  const bool exact = x.layout->summands() == 1 || x.layout->reduce == Reduce::sum;
  return volume(x.layout->shape) >= smallest && whole_blocks && exact && Source::can_make(x.fill) &&
         Source::can_make(y.fill);
}

std::vector<Check> check_in_place(Executor& executor) {
  const Plan& plan = executor.plan();
  const std::vector<Given> givens = givens_of(plan);
  const Tensor& x = plan.tensors[0];
  const Tensor& y = plan.tensors[1];
  std::vector checks{compare(executor, y.value, givens[0].source(plan), y.name)};
  if (x.differentiable)
    checks.push_back(compare(executor, x.gradient, givens[1].source(plan), "d" + x.name));
  return checks;
}

}  // namespace distop
