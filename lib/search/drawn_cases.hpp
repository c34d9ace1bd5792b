#pragma once

#include "fuzz/sizes/space.hpp"
#include "search/trial.hpp"

namespace distop {

// The cases that a subject's signature stands for.
class DrawnCases {
 public:
  DrawnCases(const Bench& bench, Words& warnings);

  const Space& space() const { return space_; }
  // One that the user's `assume` allows. It fails if there is none.
  Draw draw_valid(Index number);
  bool is_assumed(const Draw& draw) const { return first_assumed({draw}).has_value(); }

  std::string name_of(const Draw& draw) const;
  TrialCase case_of(const Draw& draw) const;
  Trial run(const Draw& draw, const Patience& patience) const;

 private:
  std::optional<Draw> first_assumed(const std::vector<Draw>& draws) const;

  const Bench& bench_;
  Space space_;
  std::optional<Draw> last_draw_;
};

}  // namespace distop
