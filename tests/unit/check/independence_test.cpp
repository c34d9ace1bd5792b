// The judge takes nothing from the op on trust.
#include "support.hpp"

namespace distop {
namespace {

TEST(Independence, OnlyAPluginsOpIsJudgedByItsOwnKernels) {
  constexpr const char* json =
      R"({"op": "relu", "inputs": {"x": {"shape": [6], "partition": [2]}}})";
  OpInfo op = *find_op("relu");
  op.name = "unheard_of";
  EXPECT_THROW(require_reference(op), InternalError);
  EXPECT_THROW(Planned(json, op).run(), Error);
  op.from_plugin = true;
  EXPECT_NO_THROW(require_reference(op));
  EXPECT_EQ(Planned(json, op).run().reference, "backend");
}

// A halo_exchange that misreads one parameter.
OpInfo halo_with(const char* name, const Param& wrong) {
  OpInfo op = *find_op("halo_exchange");
  op.describe = [=, plain = op.describe](const OpRequest& request) {
    Params params = request.params;
    params.set(name, wrong);
    return plain({params, request.inputs});
  };
  return op;
}

Param widths(double before, double after) {
  return {.numbers = {before}, .after = {after}, .word = ""};
}

TEST(Independence, AHaloOfTheWrongWidthOrOnTheWrongSideDoesNotPass) {
  constexpr const char* stated =
      R"({"op": "halo_exchange", "params": {"halo": 1}, "inputs": {"x": {"shape": [9], "partition": [3]}}})";
  EXPECT_EQ(failures(Planned(stated, halo_with("halo", widths(1, 1))).run()), "");
  EXPECT_THROW(Planned(stated, halo_with("halo", widths(1, 2))).run(), Error);
  EXPECT_EQ(failures(Planned(stated, halo_with("halo", widths(2, 0))).run()),
            "allclose y; allclose dx");

  constexpr const char* windowed =
      R"({"op": "halo_exchange", "params": {"kernel_size": 3}, "inputs": {"x": {"shape": [9], "partition": [3]}}})";
  EXPECT_EQ(failures(Planned(windowed, halo_with("kernel_size", widths(3, 3))).run()), "");
  EXPECT_THROW(Planned(windowed, halo_with("kernel_size", widths(4, 4))).run(), Error);
}

TEST(Independence, AReferenceOnTheBackendRunsForwardBeforeBackward) {
  OpInfo op = *find_op("logsumexp");
  op.describe = [plain = op.describe](const OpRequest& request) {
    constexpr int x = 0;
    constexpr int y = 1;
    Op described = plain(request);
    described.operands[y].statistic.reset();
    described.operands[y].reduce = Reduce::logsumexp;
    described.forward = {map_kernel("to y", Formula::identity, y, {x}, {}, Reduce::logsumexp)};
    described.backward = {map_kernel("from y", Formula::softmax, grad(x), {x, y, grad(y)})};
    return described;
  };
  RunOptions options;
  options.judge.reference = ReferenceKind::backend;
  const Planned planned(R"({"op": "logsumexp", "inputs": {"x": {"shape": [6], "partition": [2]}}})",
                        op);
  EXPECT_EQ(failures(planned.run(options)), "");
}

}  // namespace
}  // namespace distop
