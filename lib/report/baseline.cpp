#include "report/baseline.hpp"

#include "report/json_parts.hpp"

namespace distop {
namespace {

std::string list_text(std::string_view label, const Words& lines) {
  constexpr std::size_t most_listed = 50;
  std::string text;
  for (std::size_t i = 0; i < std::min(lines.size(), most_listed); ++i)
    text += fmt::format("  {:<12} {}\n", label, printable(lines[i]));
  if (lines.size() > most_listed)
    text += fmt::format("  {:<12} and {} more\n", label, lines.size() - most_listed);
  return text;
}

}  // namespace

Baseline::Baseline(std::string path)
    : path_(std::move(path)), earlier_(read_earlier_run(path_, load_report(path_))) {}

// A case that fails in a further way has a new fault, which the old one must not hide.
bool Baseline::add(const std::string& name, const CaseSummary& now) {
  const auto found = earlier_.cases.find(name);
  const CaseSummary then = found == earlier_.cases.end() ? CaseSummary() : found->second;
  const bool is_known =
      is_bad(now.status) && is_bad(then.status) && std::ranges::includes(then.faults, now.faults);
  if (is_known) known_failures_.push_back(name);
  if (is_bad(now.status) && !is_known) new_failures_.push_back(name);
  if (now.status == Status::passed && (is_bad(then.status) || then.status == Status::xfailed))
    fixed_.push_back(name);
  const bool has_traffic = now.messages >= 0 && then.messages >= 0;
  if (has_traffic && (now.bytes > then.bytes || now.messages > then.messages))
    sending_more_.push_back({name, {then.messages, then.bytes}, {now.messages, now.bytes}});
  return is_known;
}

std::string Baseline::text() const {
  Words growths;
  for (const auto& [name, before, after] : sending_more_) {
    growths.push_back(fmt::format("{}: from {:.0f} to {:.0f} bytes, and from {} to {} messages",
                                  name, before.bytes, after.bytes, before.messages,
                                  after.messages));
  }
  return fmt::format(
             "against {}: {} newly failing, {} failing as before, {} fixed, {} sending more\n",
             printable(path_), new_failures_.size(), known_failures_.size(), fixed_.size(),
             sending_more_.size()) +
         list_text("newly fails", new_failures_) + list_text("fixed", fixed_) +
         list_text("sends more", growths);
}

Json Baseline::json() const {
  Json growths = Json::array();
  for (const auto& [name, before, after] : sending_more_)
    growths.push_back({{"name", name}, {"before", json_of(before)}, {"after", json_of(after)}});
  return {{"file", path_},
          {"new_failures", new_failures_},
          {"known_failures", known_failures_},
          {"fixed", fixed_},
          {"sends_more", growths}};
}

}  // namespace distop
