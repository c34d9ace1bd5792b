#include "session/run.hpp"

#include "check/expected/case_reference.hpp"
#include "check/movements.hpp"
#include "check/subject/folder.hpp"
#include "check/subject/gathered.hpp"
#include "plan/block_sizes.hpp"
#include "plan/op_info.hpp"
#include "reference/ops/registry.hpp"
#include "runtime/replicas.hpp"
#include "session/memory.hpp"

namespace distop {
namespace {

void append(std::vector<Check>& checks, const std::vector<Check>& more) {
  checks.insert(checks.end(), more.begin(), more.end());
}

void record(const Findings& findings, Verdict& verdict) {
  append(verdict.checks, findings.checks);
  if (findings.used_backend) verdict.reference = "backend";
}

void run_step(Executor& executor, const RunOptions& options, Verdict& verdict) {
  const auto run = [&] { verdict.differing_replicas = run_aligning_replicas(executor); };
  if (options.trace) {
    verdict.trace = trace_step(executor, run);
  } else {
    run();
  }
  const std::vector own{executor.arrived(Direction::forward),
                        executor.arrived(Direction::backward)};
  for (const std::string& bytes : executor.world().gather(to_bytes(own))) {
    for (const int pass : {0, 1}) verdict.sent[pass] += from_bytes<Traffic>(bytes)[pass];
  }
  if (!options.bench) return;
  verdict.timing = time_steps(executor);
  // The last timed step is the one that is judged, unless its replicas need aligning.
  if (!verdict.differing_replicas.empty()) run();
}

void judge_gathered(Executor& executor, const RunOptions& options, const WholeTensors& loaded,
                    Verdict& verdict) {
  const Plan& plan = executor.plan();
  const std::vector<NamedValue> observed =
      options.observe ? named_values(plan) : std::vector<NamedValue>();
  std::vector<ValueId> values = values_to_show(plan);
  for (const NamedValue& named : observed) values.push_back(named.value);
  GatheredSubject::with(executor, values, [&](GatheredSubject& subject) {
    const HostBlocks unspoiled = options.observe ? subject.blocks() : HostBlocks();
    JudgeOptions judging = options.judge;
    judging.keep_references = options.observe != nullptr;
    Findings findings = judge(subject, executor.backend(), judging, loaded);
    record(findings, verdict);
    WholeTensors& wholes = findings.references;
    wholes.insert(loaded.begin(), loaded.end());
    for (const NamedValue& named : observed) {
      if (!wholes.contains(named.value)) wholes[named.value] = whole_of(plan, named);
      options.observe({.name = named.name,
                       .layout = plan.values[named.value].layout.get(),
                       .dtype = plan.values[named.value].dtype,
                       .blocks = &unspoiled.at(named.value),
                       .whole = named.tensor->rankwise() ? nullptr : &wholes[named.value]});
    }
  });
}

// The results of the step that a planted fault struck, where no check has failed.
std::vector<Remark> unseen(const Plan& plan, const Fault& fault) {
  const auto is_struck = [&](const Stage& stage) { return &stage == fault.stage; };
  const bool is_backward = std::ranges::any_of(plan.backward, is_struck);
  std::vector<Remark> caveats;
  for (const Result& result : results_of(plan)) {
    if (result.is_gradient() == is_backward &&
        std::ranges::count(steps_making(plan, result), fault.stage->step) > 0)
      caveats.push_back({result.name, "the planted fault changed nothing that a check can see"});
  }
  return caveats;
}

// Small cases are quicker gathered, and some others need whole tensors.
bool is_judged_in_place(const Plan& plan, const Backend& backend, World& world,
                        const RunOptions& options) {
  const auto is_large = [&](const Tensor& tensor) {
    return total_elements(plan.values[tensor.value]) >= static_cast<double>(options.tile);
  };
  const auto any_op = [&](bool OpInfo::*trait) {
    return std::ranges::any_of(plan.steps,
                               [&](const Step& step) { return step.request->op->*trait; });
  };
  if (options.observe || any_op(&OpInfo::from_plugin) ||
      std::ranges::none_of(plan.tensors, is_large))
    return false;
  // In place, every process would fetch each member's tensor in a round of its own.
  constexpr Index most_ranks = 256;
  const bool is_rankwise = plan.tensors.back().rankwise();
  const bool has_many_members = is_rankwise && plan.world_size > most_ranks;
  // In place, only products run on the backend.
  const bool would_lose_backend = !is_rankwise &&
                                  options.judge.reference == ReferenceKind::backend &&
                                  !any_op(&OpInfo::multiplies);
  if (!has_many_members && !would_lose_backend) return true;
  return world.broadcast_value(!fits_in_memory(plan, backend, world, {}));
}

}  // namespace

std::vector<NamedValue> named_values(const Plan& plan) {
  std::vector<NamedValue> all;
  for (const Tensor& tensor : plan.tensors) {
    all.push_back({&tensor, tensor.value, tensor.name});
    const ValueId gradient = tensor.incoming == no_value ? tensor.gradient : tensor.incoming;
    if (gradient != no_value) all.push_back({&tensor, gradient, tensor.gradient_name()});
  }
  return all;
}

Verdict run_case(const Plan& plan, Backend& backend, World& world, const RunOptions& options) {
  if (options.no_fold && plan.world_size > world.size()) {
    fail(Code::not_enough_ranks, "",
         "the case needs {}, and --no-fold keeps it from running on {}. Use mpirun -np {}{}.",
         counted(plan.world_size, "rank"), counted(world.size(), "process"), plan.world_size,
         world.is_team() ? " without --jobs, or that many for each job" : "");
  }
  Verdict verdict;
  verdict.in_place = is_judged_in_place(plan, backend, world, options);
  JudgeOptions judging = options.judge;
  if (verdict.in_place) judging.tile = options.tile;
  world.together([&] { require_memory(plan, backend, world, judging.tile); });
  const std::optional<Fault> fault =
      options.fault ? place_fault(plan, *options.fault) : std::nullopt;
  if (options.fault && !fault) {
    verdict.skipped = fmt::format("the case offers no place for the fault \"{}\"",
                                  fault_names[static_cast<int>(*options.fault)]);
    return verdict;
  }

  WholeTensors loaded;
  std::unique_ptr<Executor> executor;
  world.together([&] {
    executor = std::make_unique<Executor>(plan, backend, world, fault);
    if (world.is_root()) loaded = load_wholes(plan);
  });
  InPlaceSubject subject(*executor);
  subject.together([&] {
    for (const NamedValue& given : givens_of(plan)) give(subject, given, loaded);
  });
  run_step(*executor, options, verdict);

  if (verdict.in_place) {
    subject.together([&] { record(judge(subject, backend, judging, loaded), verdict); });
  } else {
    judge_gathered(*executor, options, loaded, verdict);
  }
  append(verdict.checks, test_movements(subject));
  if (fault && std::ranges::all_of(verdict.checks, &Check::passed))
    verdict.caveats = unseen(plan, *fault);
  return verdict;
}

Verdict check_folder(const Plan& plan, Backend& backend, JudgeOptions options,
                     const std::string& folder) {
  require_memory(plan, backend, World::alone(), {});
  options.arithmetic.foreign = true;
  FolderSubject subject(plan, folder);
  Verdict verdict;
  verdict.caveats = subject.caveats();
  record(judge(subject, backend, options), verdict);
  return verdict;
}

void require_reference(const OpInfo& op) {
  DISTOP_ASSERT(op.from_plugin || reference::has_reference(op.name),
                fmt::format("the op {} has no reference under lib/reference/ops", op.name));
}

}  // namespace distop
