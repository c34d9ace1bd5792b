#include "runtime/bound_move.hpp"

#include <map>
#include <span>

namespace distop {
namespace {

constexpr Index alignment = 64;

std::size_t count_packed(const std::vector<Index>& offsets) {
  return offsets.size() - std::ranges::count(offsets, -1);
}

// One end of a transfer, from its first box. Each repeat is one more dimension.
View repeated(View box, const Transfer& transfer, Index Transfer::Repeat::*step) {
  for (auto repeat = transfer.repeats.rbegin(); repeat != transfer.repeats.rend(); ++repeat) {
    const Index stride = box.strides[repeat->dim];
    box = box.with_dim(repeat->dim);
    box.shape[repeat->dim] = repeat->count;
    box.strides[repeat->dim] = stride * ((*repeat).*step);
  }
  return box;
}

class Binder {
 public:
  Binder(const Plan& plan, const Stage& stage, const Storage& storage, const World& world,
         const Transport& transport, const Fault* fault)
      : stage_(std::get<MoveStage>(stage.action)),
        storage_(storage),
        world_(world),
        transport_(transport),
        fault_(fault),
        stacks_(plan.values[stage_.to].depth > 0),
        dtype_(plan.values[stage_.from].dtype) {
    bound_.adds = stage_.move.combines() && !stacks_;
  }

  BoundMove bind() && {
    bind_sends();
    bound_.messages.sent_bytes = bound_.messages.mailbox_bytes;
    bind_receives();
    if (fault_ != nullptr && fault_->kind == FaultKind::overwrite) bound_.adds = false;
    if (fault_ != nullptr && fault_->kind == FaultKind::nan &&
        world_.owns(fault_->transfer.to_rank)) {
      Transfer first = fault_->transfer;
      first.shape = Dims::filled(first.shape.size(), 1);
      first.repeats.clear();
      bound_.spoiled = target(first);
    }
    return std::move(bound_);
  }

 private:
  View source(const Transfer& transfer) const {
    const View& block = storage_.find(stage_.from, transfer.from_rank)->view;
    return repeated(block.part(transfer.from_offset, transfer.shape), transfer,
                    &Transfer::Repeat::from_step);
  }
  View target(const Transfer& transfer) const {
    const View& block = storage_.find(stage_.to, transfer.to_rank)->view;
    const View summand = stacks_ ? block.without_dim(0, transfer.summand) : block;
    return repeated(summand.part(transfer.to_offset, transfer.shape), transfer,
                    &Transfer::Repeat::to_step);
  }

  Move::Visit collect_into(std::vector<Transfer>& transfers) const {
    return [this, &transfers](const Transfer& transfer) {
      if (fault_ == nullptr) return transfers.push_back(transfer);
      for (const Transfer& part : spoiled(*fault_, transfer)) transfers.push_back(part);
    };
  }

  // Lays out one message for each peer, and returns each transfer's offset in the mailbox, or -1
  // where it needs no packing. Both ends order a message alike.
  std::vector<Index> lay_out(const std::vector<Transfer>& transfers, bool sending) {
    std::map<int, std::vector<std::size_t>> by_peer;
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      const int peer = world_.owner(sending ? transfers[i].to_rank : transfers[i].from_rank);
      if (peer != world_.process()) by_peer[peer].push_back(i);
    }
    std::vector<Index> offsets(transfers.size(), -1);
    for (auto& [peer, members] : by_peer) {
      std::ranges::stable_sort(members, {}, [&](std::size_t i) {
        return std::pair(transfers[i].to_rank, transfers[i].from_rank);
      });
      const Transfer& first = transfers[members[0]];
      bound_.partners.push_back(sending ? std::pair(first.from_rank, first.to_rank)
                                        : std::pair(first.to_rank, first.from_rank));
      Index elements = 0;
      for (const std::size_t i : members) elements += transfers[i].elements();
      const View view = sending ? source(first) : target(first);
      auto& messages = sending ? bound_.messages.sends : bound_.messages.receives;
      // What is added must land somewhere else first.
      if (members.size() == 1 && (sending || !bound_.adds) &&
          transport_.takes_unpacked(peer, view)) {
        messages.push_back({.peer = peer, .block = view, .offset = std::nullopt});
        continue;
      }
      Index end = bound_.messages.mailbox_bytes;
      messages.push_back(
          {.peer = peer, .block = View::dense(nullptr, dtype_, {elements}), .offset = end});
      for (const std::size_t i : members) {
        offsets[i] = end;
        end += transfers[i].elements() * size_of(dtype_);
      }
      bound_.messages.mailbox_bytes = ceil_div(end, alignment) * alignment;
    }
    return offsets;
  }

  void bind_sends() {
    std::vector<Transfer> transfers;
    for (const LocalBlock& block : storage_.blocks(stage_.from)) {
      if (world_.size() > 1) stage_.move.for_each_outgoing(block.position, collect_into(transfers));
    }
    const std::vector<Index> offsets = lay_out(transfers, true);
    bound_.packs.reserve(count_packed(offsets));
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      if (offsets[i] < 0) continue;
      const View from = source(transfers[i]);
      bound_.packs.push_back({from, View::dense(nullptr, from.dtype, from.shape), offsets[i]});
    }
  }

  bool is_in_place(const Transfer& transfer) const {
    return transfer.from_rank == transfer.to_rank && source(transfer).data == target(transfer).data;
  }

  void count_arrivals(std::span<const Transfer> transfers) {
    std::vector<Index> senders;
    for (const Transfer& transfer : transfers) {
      if (transfer.from_rank == transfer.to_rank) continue;
      senders.push_back(transfer.from_rank);
      bound_.arrivals.bytes += static_cast<double>(transfer.elements() * size_of(dtype_));
    }
    std::ranges::sort(senders);
    bound_.arrivals.messages += std::unique(senders.begin(), senders.end()) - senders.begin();
  }

  void bind_receives() {
    std::vector<Transfer> transfers;
    for (const LocalBlock& block : storage_.blocks(stage_.to)) {
      const std::size_t first = transfers.size();
      stage_.move.for_each_incoming(block.position, collect_into(transfers));
      const auto arriving = std::span(transfers).subspan(first);
      const bool needs_fill = stage_.move.combines() || !stage_.move.covers(block.position);
      if (needs_fill &&
          std::ranges::none_of(arriving, [&](const Transfer& t) { return is_in_place(t); })) {
        // What arrives is added to zero. A summand that gets nothing must be neutral.
        const Layout& layout = stacks_ ? stage_.move.from() : stage_.move.to();
        const bool is_summand = stacks_ || !stage_.move.covers(block.position);
        bound_.fills.emplace_back(block.view, is_summand ? neutral_of(layout.reduce) : 0);
      }
      count_arrivals(arriving);
    }
    const std::vector<Index> offsets = lay_out(transfers, false);
    bound_.late.reserve(bound_.adds ? transfers.size() : count_packed(offsets));
    if (!bound_.adds) bound_.early.reserve(transfers.size() - count_packed(offsets));
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      const Transfer& transfer = transfers[i];
      if (offsets[i] >= 0) {
        const View to = target(transfer);
        bound_.late.push_back({View::dense(nullptr, dtype_, to.shape), to, offsets[i]});
      } else if (world_.owns(transfer.from_rank) && !is_in_place(transfer)) {
        auto& copies = bound_.adds ? bound_.late : bound_.early;
        copies.push_back({source(transfer), target(transfer)});
      }
    }
  }

  const MoveStage& stage_;
  const Storage& storage_;
  const World& world_;
  const Transport& transport_;
  const Fault* fault_;
  bool stacks_;
  DType dtype_;  // of what travels
  BoundMove bound_;
};

}  // namespace

BoundMove bind_move(const Plan& plan, const Stage& stage, const Storage& storage,
                    const World& world, const Transport& transport,
                    const std::optional<Fault>& fault) {
  const Fault* here = fault && fault->stage == &stage ? &*fault : nullptr;
  return Binder(plan, stage, storage, world, transport, here).bind();
}

void attach_mailbox(BoundMove& move, std::byte* mailbox) {
  move.messages.mailbox = mailbox;
  for (auto* messages : {&move.messages.sends, &move.messages.receives}) {
    for (Message& message : *messages) {
      if (message.offset) message.block.data = mailbox + *message.offset;
    }
  }
  for (BoundMove::Copy& pack : move.packs) pack.to.data = mailbox + pack.offset;
  for (BoundMove::Copy& landing : move.late) {
    if (landing.from.data == nullptr) landing.from.data = mailbox + landing.offset;
  }
}

}  // namespace distop
