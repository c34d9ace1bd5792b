#include "session/outcome.hpp"

#include "plan/op_info.hpp"

namespace distop {

const Costs& Outcome::costs(const Rates& rates) const {
  if (!costs_) costs_ = costs_of(plan.value(), rates);
  return *costs_;
}

std::string Outcome::op_name() const {
  if (search) return search->op;
  if (source) return source->chain ? "steps" : source->steps[0].op->name;
  const auto op = entry.json.find("op");
  return op != entry.json.end() && op->is_string() ? op->get<std::string>() : "";
}

Words Outcome::failed_kinds() const {
  Words kinds;
  for (const std::string_view kind : check_names) {
    const auto fails = [&](const Check& check) {
      return name_of(check.kind) == kind && !check.passed;
    };
    if (verdict && std::ranges::any_of(verdict->checks, fails)) kinds.emplace_back(kind);
  }
  return kinds;
}

bool Outcome::lacks_results() const {
  return verdict && std::ranges::any_of(verdict->checks, &Check::is_missing);
}

std::optional<int> Outcome::first_failed_step() const {
  if (!verdict || !source || !source->chain) return std::nullopt;
  const auto first = std::ranges::find(verdict->checks, false, &Check::passed);
  if (first == verdict->checks.end() || !first->is_step_known) return std::nullopt;
  return first->step;
}

std::vector<Remark> Outcome::caveats() const {
  if (!verdict) return {};
  std::vector<Remark> all = verdict->caveats;
  for (const Check& check : verdict->checks) {
    if (!check.inconclusive.empty()) all.push_back({check.tensor, check.inconclusive});
  }
  const auto has_compared = [](const Check& check) { return check.elements > 0 || !check.passed; };
  if (all.empty() && std::ranges::none_of(verdict->checks, has_compared)) {
    for (const Check& check : verdict->checks) {
      if (check.kind == Check::Kind::allclose) all.push_back({check.tensor, "it has no elements"});
    }
  }
  return all;
}

Words Outcome::inconclusive() const {
  Words tensors;
  for (const Remark& caveat : caveats()) {
    if (std::ranges::count(tensors, caveat.tensor) == 0) tensors.push_back(caveat.tensor);
  }
  return tensors;
}

Words Outcome::diagnosis() const {
  if (!verdict) return {};
  Words causes = diagnosis_of(verdict->checks);
  if (search) causes.insert(causes.end(), search->notes.begin(), search->notes.end());
  return causes;
}

std::string Outcome::error_text() const {
  if (!error) return "";
  std::string text = entry.file == "-" ? "stdin" : entry.file;
  if (!text.empty()) text += ": ";
  if (!search && (!entry.json.empty() || !entry.error))
    text += fmt::format("case \"{}\": ", entry.name);
  return text + error->with_path();
}

Words Outcome::error_lines() const {
  if (!error) return {};
  return search ? split(error_text(), '\n') : Words{error_text()};
}

int Outcome::exit_status() const {
  if (status == Status::error) return error && is_fault(error->code()) ? 3 : 2;
  return status == Status::failed ? 1 : 0;
}

}  // namespace distop
