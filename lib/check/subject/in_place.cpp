#include "check/subject/in_place.hpp"

#include "runtime/host_access.hpp"

namespace distop {

void InPlaceSubject::together(const std::function<void()>& action) {
  courier_.run([&] {
    executor().throw_if_failed();
    action();
  });
}

void InPlaceSubject::run(Direction direction) {
  meet();
  executor().run(direction);
  executor().throw_if_failed();
}

Index InPlaceSubject::slab_elements() const { return slab_size(executor().backend()); }

reference::Team InPlaceSubject::team(int teams) {
  const World& world = judges();
  const auto pool = [this, teams](std::span<std::byte> own,
                                  const reference::Team::Include& include) {
    courier_.pool(teams, own, include);
  };
  return {.place = world.process() / teams,
          .size = ceil_div(world.size() - world.process() % teams, teams),
          .pool = pool};
}

}  // namespace distop
