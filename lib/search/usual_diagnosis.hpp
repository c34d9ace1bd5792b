#pragma once

#include "core/text.hpp"

namespace distop {

struct CaseDiagnosis {
  std::string name;  // of a case that failed
  Words causes;
};

// The causes that recur in a quarter of the cases, apart from their numbers, as the first such case
// states them. Among dozens of small cases, one will fit some hypothesis by chance.
Words usual_diagnosis(const std::vector<CaseDiagnosis>& cases);

}  // namespace distop
