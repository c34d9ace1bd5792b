#include "runtime/executor.hpp"

#include <chrono>
#include <thread>

#include "comm/crash.hpp"
#include "kernels/compute.hpp"

namespace distop {

namespace {

[[noreturn]] void stall(World& world, const Stage& stage, const Transfer& transfer) {
  const std::string activity = fmt::format("{} (rank {} has stopped before sending to rank {})",
                                           stage.why, transfer.from_rank, transfer.to_rank);
  world.note_activity(&activity);
  for (;;) std::this_thread::sleep_for(std::chrono::seconds(1));
}

}  // namespace

double now_in_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Executor::Executor(const Plan& plan, Backend& backend, World& world, std::optional<Fault> fault)
    : plan_(&plan),
      backend_(&backend),
      world_(&world),
      fault_(std::move(fault)),
      transport_(make_transport(world, backend)),
      storage_(plan, backend, world) {
  std::vector<BoundMove*> moves;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    std::vector<BoundStage>& pass = passes_[static_cast<int>(direction)];
    for (const Stage& stage : pass_of(plan, direction)) pass.push_back(bind(stage));
    for (BoundStage& bound : pass) {
      if (auto* move = std::get_if<BoundMove>(&bound)) moves.push_back(move);
    }
  }
  Index largest = 0;
  for (const BoundMove* move : moves) largest = std::max(largest, move->messages.mailbox_bytes);
  mailbox_ = backend.memory().take(largest);
  transport_->reserve(largest);
  for (BoundMove* move : moves) attach_mailbox(*move, mailbox_.get());
}

Executor::BoundStage Executor::bind(const Stage& stage) const {
  const auto* kernel = std::get_if<KernelStage>(&stage.action);
  if (kernel == nullptr) return bind_move(*plan_, stage, storage_, *world_, *transport_, fault_);
  std::vector<Blocks> calls;
  calls.reserve(storage_.blocks(kernel->writes[0]).size());
  for (const LocalBlock& block : storage_.blocks(kernel->writes[0])) {
    Blocks& call = calls.emplace_back(Blocks{*backend_, block.position, {}, {}});
    call.reads.reserve(kernel->reads.size());
    for (const ValueId value : kernel->reads)
      call.reads.push_back(storage_.find(value, block.rank)->view);
    for (const ValueId value : kernel->writes)
      call.writes.push_back(storage_.find(value, block.rank)->view);
  }
  return calls;
}

void Executor::exchange(const BoundMove& move, StageTime& time) {
  Backend& backend = *backend_;
  attempt([&] {
    for (const auto& [view, value] : move.fills) fill(backend, view, value);
    for (const BoundMove::Copy& pack : move.packs) backend.copy(pack.from, pack.to);
  });
  transport_->start(move.messages, failure_);
  attempt([&] {
    for (const BoundMove::Copy& own : move.early) backend.copy(own.from, own.to);
  });
  if (times_ != nullptr) time.wait_start = now_in_seconds();
  transport_->wait(move.messages, failure_);
  if (times_ != nullptr) time.wait_stop = now_in_seconds();
  attempt([&] {
    for (const BoundMove::Copy& landing : move.late) {
      if (move.adds) {
        backend.add(landing.from, landing.to);
      } else {
        backend.copy(landing.from, landing.to);
      }
    }
    if (move.spoiled) backend.fill(*move.spoiled, NAN);
  });
}

void Executor::run(Direction direction, std::optional<Range> stages) {
  const std::vector<Stage>& pass = pass_of(*plan_, direction);
  const Range range = stages.value_or(Range{0, std::ssize(pass)});
  const Index earlier = direction == Direction::forward ? 0 : std::ssize(plan_->forward);
  const MapsInFloat64 arithmetic(*backend_, plan_->source->tolerance.needs_float64());
  for (Index i = range.start; i < range.stop; ++i) {
    attempt([&] { storage_.poison_inherited(earlier + i, *backend_); });
    const Stage& stage = pass[i];
    const BoundStage& bound = passes_[static_cast<int>(direction)][i];
    const auto* move = std::get_if<BoundMove>(&bound);
    world_->note_activity(
        &stage.why, move == nullptr ? std::span<const std::pair<Index, Index>>() : move->partners);
    if (fault_ && fault_->kind == FaultKind::stall && fault_->stage == &stage &&
        world_->owns(fault_->transfer.from_rank)) {
      stall(*world_, stage, fault_->transfer);
    }
    const double start = times_ == nullptr ? 0 : now_in_seconds();
    StageTime time{direction, i, world_->process(), start, start, start, start};
    if (move != nullptr) {
      exchange(*move, time);
      arrived_[static_cast<int>(direction)] += move->arrivals;
    } else {
      attempt([&] {
        for (const Blocks& call : std::get<std::vector<Blocks>>(bound)) {
          std::get<KernelStage>(stage.action).run(call);
        }
      });
      halt_if_crashed();
    }
    if (times_ == nullptr) continue;
    attempt([&] { backend_->synchronize(); });
    time.stop = now_in_seconds();
    times_->push_back(time);
  }
  attempt([&] { backend_->synchronize(); });
  world_->note_activity(nullptr);
}

}  // namespace distop
