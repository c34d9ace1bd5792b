#include "check/subject/gathered.hpp"
#include "check/subject/in_place.hpp"
#include "support.hpp"

namespace distop {
namespace {

// The same judge must find the same in each kind of live subject.
class JudgeTest : public testing::TestWithParam<bool> {
 protected:
  using Spoil = std::function<void(Subject&)>;

  // Runs a case, lets `spoil` change its blocks, and judges them.
  static Verdict judged_after(const Planned& planned, const Spoil& spoil) {
    Executor executor(planned.plan, cpu_backend(), World::alone());
    Verdict verdict;
    const auto run_and_judge = [&](LiveSubject& subject, const JudgeOptions& options) {
      const WholeTensors loaded = load_wholes(planned.plan);
      for (const NamedValue& given : givens_of(planned.plan)) give(subject, given, loaded);
      subject.run(Direction::forward);
      subject.run(Direction::backward);
      spoil(subject);
      verdict.checks = judge(subject, cpu_backend(), options, loaded).checks;
    };
    if (const bool in_place = GetParam(); in_place) {
      JudgeOptions options;
      options.tile = 4096;
      InPlaceSubject subject(executor);
      run_and_judge(subject, options);
    } else {
      GatheredSubject::with(executor, {},
                            [&](GatheredSubject& subject) { run_and_judge(subject, {}); });
    }
    return verdict;
  }

  static std::string failures_without_gradient(const Planned& planned, const std::string& name) {
    const ValueId gradient = planned.tensor(name).gradient;
    const FillGenerator zeros({FillKind::number, 0, {}}, planned.source.dtype, 0, "");
    return failures(judged_after(planned, [&](Subject& subject) {
      give_fill(*subject.live(), gradient, {planned.plan, gradient, false}, zeros);
    }));
  }

  // Adds `error` to one element of one block.
  static Spoil adding(double error, ValueId value, Index position, const Dims& index) {
    return [=](Subject& subject) {
      double element = 0;
      const BlockPart part{value, position, {index, Dims::filled(index.size(), 1)}, &element};
      subject.read({part});
      element += error;
      subject.live()->write({part});
    };
  }
};

INSTANTIATE_TEST_SUITE_P(Subjects, JudgeTest, testing::Bool(),
                         [](const auto& kind) { return kind.param ? "InPlace" : "Gathered"; });

TEST_P(JudgeTest, AMissingGradientFailsTheAdjointTestOfALarge16BitCase) {
  const Planned linear(R"({"op": "linear", "params": {"out_features": 4}, "dtype": "bfloat16",
                           "inputs": {"x": {"shape": [20000, 4], "partition": [2, 1]}}})");
  for (const std::string name : {"x", "w", "b"})
    EXPECT_EQ(failures_without_gradient(linear, name),
              fmt::format("allclose d{0}; adjoint {0}", name));
}

TEST_P(JudgeTest, InAChainTheAdjointTestNamesTheTensorWhoseGradientIsWrong) {
  const Planned chain(R"({"inputs": {"x": {"shape": [3000, 4], "partition": [3, 1]}}, "steps": [
      {"op": "tanh", "in": ["x"], "out": ["h"]}, {"op": "softmax", "in": ["h"], "out": ["y"]}]})");
  EXPECT_EQ(failures_without_gradient(chain, "x"), "allclose dx; adjoint x");
  // dx was made from the right dh, so it no longer follows from the one that the ranks hold.
  EXPECT_EQ(failures_without_gradient(chain, "h"),
            "allclose dh; allclose dx; adjoint x; adjoint h");
}

TEST_P(JudgeTest, OneWrongElementOfTheLastReplicaIsLocated) {
  const Planned gelu(
      R"({"op": "gelu", "mesh": [2, 2], "inputs": {"x": {"shape": [100, 100], "placements": ["R", "S1"]}}})");
  for (const double error : {1e-4, double{NAN}}) {
    const Check check =
        judged_after(gelu, adding(error, gelu.tensor("y").value, 3, {7, 2})).checks[0];
    EXPECT_EQ(check.mismatches, 1);
    EXPECT_EQ(check.elements, 20000);
    EXPECT_EQ(check.worst.value().rank, 3);
    EXPECT_EQ(check.region, (Box{{7, 52}, {1, 1}}));
  }
}

TEST_P(JudgeTest, TheAdjointTestSeesAWrongGradientOnAnyReplica) {
  const Planned gelu(
      R"({"op": "gelu", "mesh": [3], "inputs": {"x": {"shape": [5], "placements": ["R"]}}})");
  for (const Index position : {0, 1, 2}) {
    EXPECT_EQ(failures(judged_after(gelu, adding(1, gelu.tensor("x").gradient, position, {2}))),
              "allclose dx; adjoint x");
  }
}

TEST_P(JudgeTest, ASumThatMayOverflowExcusesNoOtherElement) {
  const Planned sum(R"({"op": "sum", "params": {"axis": 1}, "dtype": "float16", "backward": false,
      "inputs": {"x": {"shape": [9, 200], "partition": [1, 2], "fill": "index"}},
      "outputs": {"y": {"partition": [1]}}})");
  EXPECT_EQ(failures(judged_after(sum, adding(NAN, sum.tensor("y").value, 0, {8}))), "");
  EXPECT_EQ(failures(judged_after(sum, adding(NAN, sum.tensor("y").value, 0, {0}))), "allclose y");
}

TEST_P(JudgeTest, TheAdjointTestSeesAGradientWhoseSquaresUnderflow) {
  const Planned relu(R"({"op": "relu", "dtype": "float64", "outputs": {"y": {"fill": 1e-200}},
                         "inputs": {"x": {"shape": [50], "partition": [2]}}})");
  EXPECT_EQ(failures(relu.run()), "");
  EXPECT_EQ(failures_without_gradient(relu, "x"), "allclose dx; adjoint x");
}

TEST_P(JudgeTest, AnInputThatIsReadFromItsBlocksMustStillBeWhatWasGiven) {
  const Planned relu(
      R"({"op": "relu", "inputs": {"x": {"shape": [10], "partition": [2], "fill": "rank"}}})");
  const auto spoil_both = [&](Subject& subject) {
    for (const char* name : {"x", "y"}) adding(5, relu.tensor(name).value, 1, {0})(subject);
  };
  EXPECT_EQ(failures(judged_after(relu, spoil_both)), "allclose x");
}

TEST_P(JudgeTest, TheNeutralSummandsOfAMaximumExcuseNoNaN) {
  const Planned chain(R"x({"mesh": [2], "tensors": {"h": {"placements": ["P(max)"]}},
      "inputs": {"x": {"shape": [1, 1, 200], "placements": ["R"]}, "w": {"shape": [1, 1, 3]}},
      "steps": [{"op": "tanh", "in": ["x"], "out": ["h"]},
                {"op": "conv", "params": {"padding": 1, "bias": false}, "in": ["h", "w"], "out": ["y"]}]})x");
  EXPECT_EQ(failures(judged_after(chain, adding(NAN, chain.tensor("y").value, 0, {0, 0, 0}))),
            "allclose y");
}

}  // namespace
}  // namespace distop
