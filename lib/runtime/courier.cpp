#include "runtime/courier.hpp"

#include "runtime/host_access.hpp"

namespace distop {

void Courier::run(const std::function<void()>& action) {
  try {
    action();
    meet();
  } catch (...) {
    if (stopped_) throw;
    failure_ = std::current_exception();
    round({});
  }
}

void Courier::copy_own(const BlockPart& part, bool writes, double* values) const {
  const Index rank = executor_->plan().values[part.value].layout->mesh.rank_at(part.position);
  const View view =
      executor_->storage().find(part.value, rank)->view.part(part.box.start, part.box.shape);
  if (writes) {
    copy_in(executor_->backend(), values, view);
  } else {
    copy_out(executor_->backend(), view, values);
  }
}

void Courier::carry(const std::vector<BlockPart>& parts, bool writes) {
  const World& world = executor_->world();
  std::vector<Request> remote;
  for (const BlockPart& part : parts) {
    const int holder =
        world.owner(executor_->plan().values[part.value].layout->mesh.rank_at(part.position));
    if (holder == world.process()) {
      copy_own(part, writes, part.values);
    } else {
      remote.push_back({part, world.process(), holder, writes});
    }
  }
  if (!remote.empty()) round(remote);
}

void Courier::meet() {
  while (round({})) {
  }
}

std::vector<Courier::Request> Courier::requests_to_serve(const std::vector<Request>& own) const {
  World& world = executor_->world();
  std::vector<std::string> by_holder(world.size());
  for (const Request& request : own) by_holder[request.holder] += to_bytes<Request>({request});
  return from_bytes<Request>(world.exchange(by_holder));
}

// No process knows when another will want its blocks, and a message needs both ends. So all of them
// go through the same rounds, whether they come to ask or only to wait:
//
//   1. all            agree on whether anyone asks or has failed. If not, the round ends here
//   2. all to all     the requests
//   3. all            copy what is asked for out of their blocks, and agree that none has failed
//   4. pair by pair   the parts travel
//
// A process with work left comes only when it needs a part, and one that is done comes back at once
// (meet). So every round is completed, and the last is the first in which nobody asks.
bool Courier::round(const std::vector<Request>& own) {
  World& world = executor_->world();
  if (world.least(failure_ || !own.empty() ? 0 : 1) == 1) return false;
  const std::vector<Request> theirs = requests_to_serve(own);
  const auto bytes_of = [](const Request& request) {
    return volume(request.part.box.shape) * Index{sizeof(double)};
  };
  std::vector<Buffer> buffers;
  const auto buffer = [&](std::size_t i) { return reinterpret_cast<double*>(buffers[i].get()); };
  // Whatever can fail comes first, so that no message is left unanswered.
  stopped_ = true;
  world.together([&] {
    if (failure_) std::rethrow_exception(failure_);
    for (const Request& request : theirs) {
      buffers.push_back(executor_->backend().staging().take(bytes_of(request)));
      if (!request.writes) copy_own(request.part, false, buffer(buffers.size() - 1));
    }
  });
  stopped_ = false;
  // Messages between two processes are matched in order: first all that is read, then the rest.
  for (const Request& request : own) {
    if (!request.writes) world.receive(request.holder, request.part.values, bytes_of(request));
  }
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    if (!theirs[i].writes) world.send(theirs[i].asker, buffer(i), bytes_of(theirs[i]));
  }
  for (const Request& request : own) {
    if (request.writes) world.send(request.holder, request.part.values, bytes_of(request));
  }
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    if (theirs[i].writes) world.receive(theirs[i].asker, buffer(i), bytes_of(theirs[i]));
  }
  world.wait();
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    if (theirs[i].writes) copy_own(theirs[i].part, true, buffer(i));
  }
  return true;
}

void Courier::pool(int teams, std::span<std::byte> own,
                   const std::function<void(const std::byte*)>& include) {
  World& world = executor_->world();
  const Index bytes = std::ssize(own);
  const Buffer theirs = executor_->backend().staging().take(bytes);
  meet();
  const int self = world.process();
  const int place = self / teams;
  // A member's parent is as far below it as the lowest bit of its place says.
  int step = 1;
  for (; (place & step) == 0 && step * teams < world.size(); step *= 2) {
    if (self + step * teams >= world.size()) continue;
    world.receive(self + step * teams, theirs.get(), bytes);
    world.wait();
    include(theirs.get());
  }
  if (place > 0) {
    world.send(self - step * teams, own.data(), bytes);
    world.wait();
    world.receive(self - step * teams, own.data(), bytes);
    world.wait();
  }
  for (step /= 2; step > 0; step /= 2) {
    if (self + step * teams < world.size()) world.send(self + step * teams, own.data(), bytes);
  }
  world.wait();
}

}  // namespace distop
