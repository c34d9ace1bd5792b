#pragma once

#include <map>

#include "report/record.hpp"

namespace distop {

// The cases that did not pass, for the end of a run. Many with one cause are listed as one.
class Recap {
 public:
  // Returns whether enough cases with that cause have been shown in full.
  bool add(const std::string& label, const Record& record);
  std::string text() const;

 private:
  struct Group {
    std::string label;
    std::string cause;
    Words names = {};  // these two of the first few
    Words reruns = {};
    Index cases = 0;
  };

  std::vector<Group> groups_;
  std::map<std::string, std::size_t> by_cause_;
  Index unlisted_ = 0;
};

}  // namespace distop
