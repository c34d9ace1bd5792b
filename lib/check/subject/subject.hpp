#pragma once

#include "check/check.hpp"
#include "comm/world.hpp"
#include "reference/engine/reference_op.hpp"
#include "runtime/block_part.hpp"
#include "runtime/host_access.hpp"

namespace distop {

class LiveSubject;

// A result that a subject should show, and that cannot be compared.
struct Unreadable {
  std::string why;
  bool is_missing = false;  // and not only of the wrong shape
  BlockList blocks;         // as they came, if that may tell why; a missing one has no elements
  Check::Kind kind = Check::Kind::allclose;
};

// What is judged: something that has run a case, and whose blocks can be read. The plan says which
// values there are and how each is laid out. It need not be how the subject computed them.
class Subject {
 public:
  explicit Subject(const Plan& plan) : plan_(&plan) {}
  virtual ~Subject() = default;
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;

  const Plan& plan() const { return *plan_; }

  // Whether a value can be read. A subject may hide what lies between its steps.
  virtual bool shows(ValueId value) const = 0;
  // Null unless it fails to show a value that it must.
  virtual const Unreadable* unreadable(ValueId /*value*/) const { return nullptr; }
  virtual void read(const std::vector<BlockPart>& parts) = 0;
  // Null for a recording. That takes no adjoint test, and its inputs are whatever it holds.
  virtual LiveSubject* live() { return nullptr; }

  // The processes that judge it together. All of them call the next two.
  virtual World& judges() const { return World::alone(); }
  // Returns once no judge reads or writes any more. They are then free to communicate.
  virtual void meet() {}
  // The judges whose number is the same as this one's, modulo `teams`.
  virtual reference::Team team(int /*teams*/) { return {}; }

 private:
  const Plan* plan_;
};

// One that can be given tensors and run again.
class LiveSubject : public Subject {
 public:
  using Subject::Subject;

  LiveSubject* live() final { return this; }
  virtual void write(const std::vector<BlockPart>& parts) = 0;
  // All judges call it.
  virtual void run(Direction direction) = 0;
  // How many elements are best written at a time.
  virtual Index slab_elements() const { return 1 << 14; }
};

}  // namespace distop
