#pragma once

#include "check/subject/subject.hpp"
#include "runtime/courier.hpp"

namespace distop {

// An executor whose blocks stay where they are. All processes judge it, and fetch what they need.
class InPlaceSubject final : public LiveSubject {
 public:
  explicit InPlaceSubject(Executor& executor) : LiveSubject(executor.plan()), courier_(executor) {}

  Executor& executor() const { return courier_.executor(); }
  // All processes call it. Another process's blocks can be reached only within `action`. If that
  // throws on any process, all throw its error.
  void together(const std::function<void()>& action);

  bool shows(ValueId /*value*/) const override { return true; }
  void read(const std::vector<BlockPart>& parts) override { courier_.read(parts); }
  void write(const std::vector<BlockPart>& parts) override { courier_.write(parts); }
  void run(Direction direction) override;
  Index slab_elements() const override;

  World& judges() const override { return executor().world(); }
  void meet() override { courier_.meet(); }
  reference::Team team(int teams) override;

 private:
  Courier courier_;
};

}  // namespace distop
