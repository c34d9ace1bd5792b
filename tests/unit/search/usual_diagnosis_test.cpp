#include "search/usual_diagnosis.hpp"

#include "support.hpp"

namespace distop {
namespace {

TEST(UsualDiagnosis, IsTheOneOfMostCasesWhateverItsNumbers) {
  const std::vector<CaseDiagnosis> cases = {{"n=1", {"y: Its blocks are swapped."}},
                                            {"n=2", {"y: It is 2 times the right result."}},
                                            {"n=3", {"y, dx: It is 3 times the right result."}}};
  EXPECT_EQ(usual_diagnosis(cases), Words{"With n=2: y: It is 2 times the right result."});
}

TEST(UsualDiagnosis, IsNoneThatFitsOneCaseByChance) {
  EXPECT_EQ(usual_diagnosis({{"n=1", {}}, {"n=2", {"y: It is 0.268 times that."}}}), Words());
}

}  // namespace
}  // namespace distop
