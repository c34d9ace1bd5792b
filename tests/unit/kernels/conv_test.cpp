#include "support.hpp"

namespace distop {
namespace {

TEST(Convolution, ASampleThatIsTakenInBandsGivesTheWholeWeightGradient) {
  for (const char* params : {R"("kernel_size": 3, "padding": 1)",
                             R"("kernel_size": 3, "padding": [5, 1], "dilation": 2)",
                             R"("kernel_size": 2, "padding": 1, "stride": 3)"}) {
    const Planned planned(fmt::format(R"({{"op": "conv", "params": {{"out_channels": 8, {}}},
                                          "inputs": {{"x": {{"shape": [2, 8, 331, 300]}}}}}})",
                                      params));
    EXPECT_EQ(failures(planned.run()), "") << params;
  }
}

}  // namespace
}  // namespace distop
