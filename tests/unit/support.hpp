#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "ops/registry.hpp"
#include "session/run.hpp"

namespace distop {

// NOLINTBEGIN(readability-identifier-naming): GoogleTest looks for this name
inline void PrintTo(const Dims& dims, std::ostream* out) { *out << to_text(dims); }
inline void PrintTo(const Box& box, std::ostream* out) { *out << to_text(box); }
inline void PrintTo(const Traffic& traffic, std::ostream* out) {
  *out << traffic.messages << " messages, " << traffic.bytes << " bytes";
}
// NOLINTEND(readability-identifier-naming)

// A case from its JSON text, with its plan.
struct Planned {
  explicit Planned(const std::string& json);
  // With `op` in the place of its first step's.
  Planned(const std::string& json, const OpInfo& op);
  Planned(const Planned&) = delete;

  const Tensor& tensor(const std::string& name) const;
  std::vector<Box> blocks(const std::string& name) const;
  // Such as "[0:2+6:8] [2:6]".
  std::string blocks_text(const std::string& name) const;
  Traffic forward() const { return traffic_of(plan, plan.forward); }
  Traffic backward() const { return traffic_of(plan, plan.backward); }
  Verdict run(const RunOptions& options = {}) const;

  Case source;
  Plan plan;
};

Backend& cpu_backend();
std::string fuzzed_case(std::uint64_t seed, Index number, std::string_view op = "");
// The boxes of a tensor of one dimension.
std::vector<Box> line(std::initializer_list<Range> ranges);
// A repartition, from the members of its two tensors.
std::string reshard(const std::string& x, const std::string& y = "");
// Such as "bad_value at inputs.x: ...", if `action` refuses a case.
std::string refusal_of(const std::function<void()>& action);
// Such as "allclose y; adjoint x"; empty if all passed.
std::string failures(const Verdict& verdict);

}  // namespace distop
