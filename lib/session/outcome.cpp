#include "session/outcome.hpp"

#include "plan/op_info.hpp"

namespace distop {

std::string Outcome::op_name() const {
  if (source) return source->chain ? "steps" : source->steps[0].op->name;
  const auto op = entry.json.find("op");
  return op != entry.json.end() && op->is_string() ? op->get<std::string>() : "";
}

Words Outcome::failed_kinds() const {
  Words kinds;
  for (const Check::Kind kind : {Check::Kind::adjoint, Check::Kind::allclose}) {
    const auto fails = [&](const Check& check) { return check.kind == kind && !check.passed; };
    if (verdict && std::ranges::any_of(verdict->checks, fails)) kinds.emplace_back(name_of(kind));
  }
  return kinds;
}

std::string Outcome::error_text() const {
  if (!error) return "";
  std::string text = entry.file == "-" ? "stdin" : entry.file;
  if (!text.empty()) text += ": ";
  if (!entry.json.empty() || !entry.error) text += fmt::format("case \"{}\": ", entry.name);
  return text + (error->path().empty() ? "" : error->path() + ": ") + error->what();
}

int Outcome::exit_status() const {
  if (status == Status::error) return error && is_fault(error->code()) ? 3 : 2;
  return status == Status::failed ? 1 : 0;
}

}  // namespace distop
