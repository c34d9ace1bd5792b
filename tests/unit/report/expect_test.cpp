#include "report/expect.hpp"
#include "support.hpp"

namespace distop {
namespace {

Status status_with(const char* expect, bool check_passes) {
  Outcome outcome;
  outcome.entry.json = {{"expect", parse_json(expect)}};
  outcome.verdict.emplace().checks.emplace_back().passed = check_passes;
  conclude(outcome, /*strict=*/false);
  return outcome.status;
}

TEST(Expect, ExcusesOnlyTheKindsOfFailureThatItNames) {
  EXPECT_EQ(status_with(R"({"failed": ["allclose"]})", false), Status::passed);
  EXPECT_EQ(status_with(R"({"failed": ["allclose"]})", true), Status::failed);
  EXPECT_EQ(status_with(R"({"failed": ["adjoint"]})", false), Status::failed);
  EXPECT_EQ(status_with("{}", false), Status::failed);
}

}  // namespace
}  // namespace distop
