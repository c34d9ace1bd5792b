#include "report/recap.hpp"

namespace distop {
namespace {

constexpr std::size_t most_recapped = 50;
constexpr Index shown_in_full = 3;

// The cases of a sweep differ in the ranks, lengths and factors that a cause names.
std::string without_numbers(std::string cause) {
  std::erase_if(cause, [](char c) {
    return std::string_view("0123456789.,+- ").find(c) != std::string_view::npos;
  });
  return cause;
}

}  // namespace

bool Recap::add(const std::string& label, const Record& record) {
  const std::string key = without_numbers(record.cause);
  const auto known = by_cause_.find(key);
  if (known == by_cause_.end() && groups_.size() == most_recapped) {
    ++unlisted_;
    return false;
  }
  if (known == by_cause_.end() && !key.empty()) by_cause_[key] = groups_.size();
  Group& group = known == by_cause_.end() ? groups_.emplace_back(Group{label, record.cause})
                                          : groups_[known->second];
  if (++group.cases > shown_in_full) return true;
  group.names.push_back(printable(record.name));
  group.reruns.push_back(record.rerun);
  return false;
}

std::string Recap::text() const {
  std::string text;
  for (const auto& [label, cause, names, reruns, cases] : groups_) {
    if (cases > shown_in_full) {
      text += fmt::format("{}{} cases alike: {}, and {} more\n      the first: {}\n{}", label,
                          cases, join(names, "; "), cases - shown_in_full, cause, reruns[0]);
      continue;
    }
    for (std::size_t i = 0; i < names.size(); ++i) text += label + names[i] + "\n" + reruns[i];
  }
  if (unlisted_ > 0) text += fmt::format("and {} more\n", unlisted_);
  return text;
}

}  // namespace distop
