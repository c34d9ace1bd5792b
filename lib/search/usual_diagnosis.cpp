#include "search/usual_diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace distop {
namespace {

// Its words alone, without the tensors that stand before the colon.
std::string kind_of_cause(const std::string& cause) {
  std::string kind = cause.substr(cause.find(':') + 1);
  std::erase_if(kind, [](char c) { return c < 'a' || c > 'z'; });
  return kind;
}

}  // namespace

Words usual_diagnosis(const std::vector<CaseDiagnosis>& cases) {
  const auto is_usual = [&](const std::string& cause) {
    const auto has_it = [&](const CaseDiagnosis& other) {
      return std::ranges::count(other.causes, kind_of_cause(cause), kind_of_cause) > 0;
    };
    const Index count = std::ranges::count_if(cases, has_it);
    return count >= std::min<Index>(2, std::ssize(cases)) && 4 * count > std::ssize(cases);
  };
  Words notes;
  for (const auto& [name, causes] : cases) {
    for (const std::string& cause : causes) {
      if (is_usual(cause)) notes.push_back(fmt::format("With {}: {}", name, cause));
    }
    if (!notes.empty()) break;
  }
  return notes;
}

}  // namespace distop
