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
    round({}, false);
  }
}

void Courier::touch(const Part& part, bool writes, double* values) const {
  const Index rank = executor_->plan().values[part.value].layout->mesh.rank_at(part.position);
  const View view =
      executor_->storage().find(part.value, rank)->view.part(part.box.start, part.box.shape);
  writes ? copy_in(executor_->backend(), values, view)
         : copy_out(executor_->backend(), view, values);
}

void Courier::carry(const std::vector<Part>& parts, bool writes) {
  const World& world = executor_->world();
  std::vector<Request> remote;
  for (const Part& part : parts) {
    const int holder =
        world.owner(executor_->plan().values[part.value].layout->mesh.rank_at(part.position));
    if (holder == world.process()) {
      touch(part, writes, part.values);
    } else {
      remote.push_back({part, world.process(), holder, writes});
    }
  }
  if (!remote.empty()) round(remote, false);
}

void Courier::meet() {
  while (!round({}, true)) {
  }
}

std::pair<Courier::News, std::vector<Courier::Request>> Courier::announce(
    const std::vector<Request>& own, bool waits) const {
  World& world = executor_->world();
  News news;
  std::vector<std::string> orders(world.is_root() ? world.size() : 0);
  for (const std::string& bytes :
       world.gather(to_bytes<News>({{waits, failure_ || !own.empty()}}) + to_bytes(own))) {
    const News theirs = from_bytes<News>(bytes.substr(0, sizeof(News)))[0];
    news = {news.all_wait && theirs.all_wait, news.eventful || theirs.eventful};
    for (const Request& request : from_bytes<Request>(bytes.substr(sizeof(News))))
      orders[request.holder] += to_bytes<Request>({request});
  }
  for (std::string& order : orders) order.insert(0, to_bytes<News>({news}));
  const std::string mine =
      world.scatter(std::vector<std::string_view>(orders.begin(), orders.end()));
  return {from_bytes<News>(mine.substr(0, sizeof(News)))[0],
          from_bytes<Request>(mine.substr(sizeof(News)))};
}

bool Courier::round(const std::vector<Request>& own, bool waits) {
  World& world = executor_->world();
  const auto announced = announce(own, waits);
  if (!announced.first.eventful) return announced.first.all_wait;
  const std::vector<Request>& theirs = announced.second;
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
      if (!request.writes) touch(request.part, false, buffer(buffers.size() - 1));
    }
  });
  stopped_ = false;
  // Messages between two processes are matched in order: first all that is read, then the rest.
  for (const bool writes : {false, true}) {
    for (const Request& request : own) {
      if (request.writes != writes) continue;
      writes ? world.send(request.holder, request.part.values, bytes_of(request))
             : world.receive(request.holder, request.part.values, bytes_of(request));
    }
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      if (theirs[i].writes != writes) continue;
      writes ? world.receive(theirs[i].asker, buffer(i), bytes_of(theirs[i]))
             : world.send(theirs[i].asker, buffer(i), bytes_of(theirs[i]));
    }
  }
  world.wait();
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    if (theirs[i].writes) touch(theirs[i].part, true, buffer(i));
  }
  return false;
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
