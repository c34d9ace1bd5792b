#include "report/sweep_table.hpp"

#include "report/table.hpp"

namespace distop {
namespace {

constexpr Index most_rows = 40;

std::string heading_of(const Outcome& outcome) {
  const Entry& entry = outcome.entry;
  if (!entry.ranking) return printable(entry.sweep);
  const Ranking& ranking = *entry.ranking;
  std::string text = fmt::format("{}: the best of {}", printable(entry.sweep),
                                 counted(ranking.tried, "partition"));
  if (ranking.refused > 0) text += fmt::format("; {} refused", ranking.refused);
  if (ranking.beyond_memory > 0) text += fmt::format("; {} beyond --memory", ranking.beyond_memory);
  if (!ranking.inferred.empty())
    text += "\n  inferred in place of what the case states: " + join(ranking.inferred);
  return text;
}

// What tells a case from the others of its sweep.
std::string label_of(const Entry& entry) {
  std::string label = entry.name.substr(std::min(entry.sweep.size() + 1, entry.name.size()));
  const bool is_one_bracket =
      label.starts_with('[') && label.ends_with(']') && label.find(" [") == std::string::npos;
  return printable(is_one_bracket ? label.substr(1, label.size() - 2) : label);
}

// An output that is left partial has not paid for its sum, so it flatters the case.
std::string remark_on(const Outcome& outcome) {
  Words remarks;
  if (outcome.status != Status::passed)
    remarks.emplace_back(status_names[static_cast<int>(outcome.status)]);
  if (outcome.error) remarks.emplace_back(name_of(outcome.error->code()));
  if (!outcome.plan) return join(remarks, ": ");
  for (const Tensor& tensor : outcome.plan->tensors) {
    if (tensor.role == Tensor::Role::output && tensor.layout->summands() > 1 &&
        volume(tensor.layout->shape) > 1)
      remarks.push_back(tensor.name + " is left partial");
  }
  return join(remarks);
}

}  // namespace

ComparedCase compared_case(const Outcome& outcome, const Rates& rates) {
  ComparedCase row{.heading = heading_of(outcome),
                   .cells = {label_of(outcome.entry)},
                   .remark = remark_on(outcome),
                   .is_ranked = outcome.entry.ranking.has_value()};
  if (outcome.plan) {
    const Cost& cost = outcome.costs(rates).whole;
    const bool is_timed = outcome.verdict && outcome.verdict->timing;
    row.seconds = is_timed ? outcome.verdict->timing->step_ms / 1e3 : cost.seconds();
    const Index messages = cost.forward.traffic.messages + cost.backward.traffic.messages;
    row.cells.insert(row.cells.end(),
                     {std::to_string(outcome.plan->world_size), ms_text(cost.seconds()),
                      is_timed ? ms_text(row.seconds) : "", bytes_text(cost.bytes_sent()),
                      std::to_string(messages), bytes_text(cost.peak_bytes),
                      fmt::format("{:.2f}", cost.imbalance())});
  }
  return row;
}

std::string SweepTable::add(const ComparedCase& row) {
  std::string ended = !rows_.empty() && rows_[0].heading != row.heading ? finish() : "";
  if (row.heading.empty()) return ended;
  rows_.push_back(row);
  ++cases_;
  if (std::ssize(rows_) > 2 * most_rows) keep_fastest();
  return ended;
}

void SweepTable::keep_fastest() {
  std::ranges::stable_sort(rows_, {}, &ComparedCase::seconds);
  rows_.resize(most_rows);
}

std::string SweepTable::finish() {
  if (cases_ > most_rows) keep_fastest();
  const std::vector<ComparedCase> rows = std::exchange(rows_, {});
  const Index cases = std::exchange(cases_, 0);
  if (rows.empty() || (cases == 1 && !rows[0].is_ranked)) return "";
  std::string heading = rows[0].heading;
  if (!rows[0].is_ranked) {
    heading += cases > most_rows ? fmt::format(": the fastest {} of {} cases", most_rows, cases)
                                 : fmt::format(": {} cases", cases);
  }
  const double fastest = std::ranges::min(rows, {}, &ComparedCase::seconds).seconds;
  std::vector<Words> table{{"case", "ranks", "estimate", "measured", "sent", "messages",
                            "peak memory", "imbalance", "to fastest", ""}};
  for (const ComparedCase& row : rows) {
    const bool has_ratio = std::isfinite(row.seconds) && fastest > 0;
    Words& cells = table.emplace_back(row.cells);
    cells.resize(table[0].size() - 2);
    cells.push_back(has_ratio ? fmt::format("{:.2f}x", row.seconds / fastest) : "");
    cells.push_back(row.remark);
  }
  return fmt::format("\n{}\n{}", heading, table_text(table, "<>>>>>>>><"));
}

}  // namespace distop
