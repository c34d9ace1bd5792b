#pragma once

#include "report/earlier_run.hpp"

namespace distop {

// How a run differs from an earlier one.
class Baseline {
 public:
  explicit Baseline(std::string path);

  const std::string& command() const { return earlier_.command; }
  // Returns whether the case fails just as it did then.
  bool add(const std::string& name, const CaseSummary& now);
  std::string text() const;
  Json json() const;

 private:
  struct Growth {
    std::string name;
    Traffic before;
    Traffic after;
  };

  std::string path_;
  EarlierRun earlier_;
  Words new_failures_;
  Words known_failures_;
  Words fixed_;
  std::vector<Growth> sending_more_;
};

}  // namespace distop
