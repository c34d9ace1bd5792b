#include "runtime/fault.hpp"

namespace distop {
namespace {

// The transfer read one element off, along the last dimension that allows it. Where it is its
// sender's whole block, the block turns round.
std::vector<Transfer> shifted_box(const Move& move, const Transfer& transfer) {
  const Layout& from = move.from();
  const Dims room = from.local_shape(from.mesh.position_of(transfer.from_rank).value_or(0));
  for (int d = room.size() - 1; d >= 0; --d) {
    if (room[d] < 2) continue;
    Transfer most = transfer;
    if (transfer.shape[d] < room[d]) {
      most.from_offset[d] += transfer.from_offset[d] + transfer.shape[d] < room[d] ? 1 : -1;
      return {most};
    }
    Transfer last = transfer;
    most.from_offset[d] += 1;
    most.shape[d] -= 1;
    last.to_offset[d] += most.shape[d];
    last.shape[d] = 1;
    return {most, last};
  }
  return {};
}

// Only the first box is shifted, and its repeats follow as they are.
std::vector<Transfer> shifted(const Move& move, Transfer transfer) {
  std::vector<Transfer> later;
  while (!transfer.repeats.empty()) {
    Transfer& rest = later.emplace_back(transfer);
    Transfer::Repeat& repeat = rest.repeats.front();
    --repeat.count;
    rest.from_offset[repeat.dim] += repeat.from_step;
    rest.to_offset[repeat.dim] += repeat.to_step;
    transfer.repeats.erase(transfer.repeats.begin());
  }
  std::vector<Transfer> parts = shifted_box(move, transfer);
  if (!parts.empty()) parts.insert(parts.end(), later.begin(), later.end());
  return parts;
}

}  // namespace

std::optional<Fault> place_fault(const Plan& plan, FaultKind kind) {
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass) {
      const auto* moving = std::get_if<MoveStage>(&stage.action);
      if (moving == nullptr) continue;
      if (kind == FaultKind::nan && is_integer(plan.values[moving->from].dtype)) continue;
      const Move& move = moving->move;
      const bool adds_back =
          pass == &plan.backward && move.combines() && plan.values[moving->to].depth == 0;
      if (kind == FaultKind::overwrite && !adds_back) continue;
      std::optional<Fault> fault;
      for (Index position = 0; position < move.to().mesh.size() && !fault; ++position) {
        move.for_each_incoming(position, [&](const Transfer& transfer) {
          if (fault || transfer.from_rank == transfer.to_rank) return;
          if (kind != FaultKind::shift || !shifted(move, transfer).empty()) {
            fault = {kind, &stage, transfer};
          }
        });
      }
      if (fault) return fault;
    }
  }
  return std::nullopt;
}

std::vector<Transfer> spoiled(const Fault& fault, const Transfer& transfer) {
  if (transfer == fault.transfer && fault.kind == FaultKind::drop) return {};
  if (transfer == fault.transfer && fault.kind == FaultKind::shift) {
    return shifted(std::get<MoveStage>(fault.stage->action).move, transfer);
  }
  return {transfer};
}

}  // namespace distop
