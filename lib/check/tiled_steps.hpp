#pragma once

#include "check/rules.hpp"
#include "check/tile_readers.hpp"
#include "reference/multiplier.hpp"

namespace distop {

// A case's reference, as evaluators that read its tensors wherever they lie. All processes make the
// same calls in the same order.
class TiledSteps {
 public:
  TiledSteps(Courier& courier, const JudgeOptions& options, Index most);
  TiledSteps(const TiledSteps&) = delete;
  TiledSteps& operator=(const TiledSteps&) = delete;
  ~TiledSteps() = default;

  Courier& courier() const { return *courier_; }
  const Plan& plan() const { return courier_->executor().plan(); }
  TileReaders& readers() { return readers_; }
  const reference::Meaning& meaning(int step) const { return *meanings_[step]; }
  bool uses_backend() const { return !multipliers_.empty(); }

  // An output of a step, or the gradient of an input, from the values that the step got.
  reference::Result result(int step, reference::Result::Kind kind, int index);
  std::unique_ptr<reference::Evaluator> evaluator(int step, reference::Result result) const;

  // Gives `take` this process's tiles of a value, with what each evaluator makes of them. It
  // returns once all processes are done.
  using Take = std::function<void(const reference::Patch&, std::vector<reference::Estimate>)>;
  void for_each_tile(const Holdings& held, const Evaluators& evaluators, const Take& take) const;
  Index light_tile() const { return means_.light_tile(); }

  // What float64 has found in this process's use of the backend since the last call.
  Check take_spots() { return std::exchange(spots_, {}); }

 private:
  Courier* courier_;
  JudgeOptions options_;
  reference::Means means_;
  TileReaders readers_;
  std::vector<std::unique_ptr<reference::Meaning>> meanings_;
  std::map<int, reference::Multiplier> multipliers_;  // by step
  Check spots_;
};

}  // namespace distop
