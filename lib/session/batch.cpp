#include "session/batch.hpp"

#include <malloc.h>

#include "comm/log.hpp"
#include "scenario/marks.hpp"
#include "scenario/read.hpp"
#include "session/dump_folder.hpp"

namespace distop {
namespace {

constexpr Index spare_bytes = 256 << 20;  // kept from one case for the next

// Pinned memory is taken from the whole machine, so less of it is kept.
void trim_pools(Backend& backend) {
  constexpr Index spare_pinned_bytes = 64 << 20;
  backend.memory().trim(spare_bytes);
  if (!backend.on_host()) backend.staging().trim(spare_pinned_bytes);
}

// Only the root needs to see a case's files, so the others get from it the shapes that those give.
std::optional<Json> with_roots_shapes(const Entry& entry, World& world) {
  if (world.size() == 1 || entry.error || !names_file_without_shape(entry.json))
    return std::nullopt;
  return parse_json(world.from_root([&] {
    Json json = entry.json;
    state_shapes_of_files(json, read_case(json, entry.folder(), 0));
    return to_text(json);
  }));
}

}  // namespace

Batch::Batch(BatchOptions options, World& world, Backend* backend, Watchdog::Stop stop,
             std::function<void()> tick)
    : options_(std::move(options)),
      world_(world),
      backend_(backend),
      watchdog_(world, backend, options_.timeout, std::move(stop), std::move(tick)) {}

void Batch::look_for_lost_device() {
  if (backend_ == nullptr || backend_->on_host()) return;
  const Words reasons = world_.gather(backend_->why_lost());
  const auto first = std::ranges::find_if_not(reasons, &std::string::empty);
  if (first != reasons.end()) {
    loss_ =
        fmt::format("process {} can no longer use its GPU: {}.", first - reasons.begin(), *first);
  }
  world_.broadcast(loss_);
}

void Batch::judge(Outcome& outcome, const Observe& observe) {
  const Plan& plan = outcome.plan.value();
  RunOptions options = options_.run;
  if (!options_.against.empty()) {
    outcome.verdict = check_folder(plan, *backend_, options.judge,
                                   results_folder(options_.against, outcome.entry));
    return;
  }
  if (observe) options.observe = [&](const Snapshot& snapshot) { observe(outcome, snapshot); };
  outcome.verdict = run_case(plan, *backend_, world_, options);
}

void Batch::apply_marks(Outcome& outcome) {
  const Marks& marks = outcome.marks = read_marks(outcome.entry.json);
  outcome.skipped = marks.skip;
  if (marks.timeout) watchdog_.restart(*marks.timeout, /*is_cases_own=*/true);
}

void Batch::plan_and_judge(Outcome& outcome, const Observe& observe) {
  const std::optional<Json> completed = with_roots_shapes(outcome.entry, world_);
  world_.together([&] {
    if (const std::optional<Error>& error = outcome.entry.error) throw Error(*error);
    outcome.source = std::make_unique<Case>(read_case(completed ? *completed : outcome.entry.json,
                                                      outcome.entry.folder(), options_.seed));
    outcome.warnings = outcome.source->warnings;
    outcome.plan = make_plan(*outcome.source);
  });
  if (backend_ != nullptr) judge(outcome, observe);
}

Outcome Batch::attempt(Entry entry, const Observe& observe) {
  const double start = now_in_seconds();
  watchdog_.restart(options_.timeout);
  log_info("case " + printable(entry.name));
  Outcome outcome;
  outcome.entry = std::move(entry);
  try {
    apply_marks(outcome);
    if (outcome.skipped.empty()) plan_and_judge(outcome, observe);
  } catch (...) {
    outcome.error = current_error();
  }
  halt_if_crashed();
  if (outcome.error && is_fault(outcome.error->code())) look_for_lost_device();
  if (backend_ != nullptr) trim_pools(*backend_);
  outcome.seconds = now_in_seconds() - start;
  // A slow case was a large one, whose pages the next case may need on another process.
  if (outcome.seconds > 0.2) malloc_trim(spare_bytes);
  return outcome;
}

void Batch::finish(bool waits_for_others) {
  watchdog_.restart(waits_for_others ? HUGE_VAL : options_.timeout);
  log_debug(fmt::format("read {} from other processes' memory",
                        counted(world_.blocks_read(), "message")));
  log_debug(fmt::format("waited for other processes {}, for {}", counted(world_.waits(), "time"),
                        counted(world_.requests(), "request")));
}

}  // namespace distop
