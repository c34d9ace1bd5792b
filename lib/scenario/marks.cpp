#include "scenario/marks.hpp"

namespace distop {
namespace {

std::string reason_of(const std::optional<Node>& mark) {
  if (!mark || mark->json() == false) return "";
  if (mark->json() == true) return "no reason is given";
  if (!mark->json().is_string() || mark->text().empty()) mark->refuse("a reason, in words");
  return mark->text();
}

}  // namespace

Marks read_marks(const Json& json) {
  const Node node(json, "");
  Marks marks{
      .skip = reason_of(node.find("skip")), .xfail = reason_of(node.find("xfail")), .timeout = {}};
  if (const auto timeout = node.find("timeout")) {
    if (!timeout->json().is_number() || timeout->real() <= 0)
      timeout->refuse("a number of seconds, above 0");
    marks.timeout = timeout->real();
  }
  return marks;
}

}  // namespace distop
