// Any bytes, read as a scenario file and planned, give a plan or an Error, and nothing else.
#include "plan/plan.hpp"
#include "scenario/catalogue.hpp"
#include "scenario/read.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace distop;
  const Catalogue catalogue({{"fuzz.json", {data, size}, {}}}, {});
  for (Index index = 0; index < std::min<Index>(catalogue.size(), 4); ++index) {
    try {
      const Case source = read_case(catalogue.entry(index).json, "", 0);
      const Plan plan = make_plan(source);
      traffic_of(plan, plan.backward);
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}
