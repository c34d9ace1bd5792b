#include <omp.h>

#include <random>

#include "kernels/activations.hpp"
#include "kernels/compute.hpp"
#include "kernels/cpu/layer_norm.hpp"
#include "support.hpp"

namespace distop {
namespace {

// Blocks in the host's memory, with normal data.
class Views {
 public:
  explicit Views(std::uint64_t seed) : random_(seed) {}

  View add(DType dtype, const Dims& shape) {
    const View view = memory_.emplace_back(cpu_backend(), dtype, shape).view;
    for (Index i = 0; i < view.size(); ++i) view.store(i, normal_(random_));
    return view;
  }
  Index between(Index least, Index most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

 private:
  std::mt19937_64 random_;
  std::normal_distribution<> normal_;
  std::deque<Scratch> memory_;
};

double element_of(const View& view, const Dims& index) {
  Index offset = 0;
  for (int d = 0; d < index.size(); ++d)
    offset += view.shape[d] == 1 ? 0 : index[d] * view.strides[d];
  return view.load(offset);
}

std::vector<std::byte> bytes_of(const View& view) { return {view.data, view.data + view.bytes()}; }

float float_result_of(Formula formula, std::vector<float> x, std::vector<double> statistics = {},
                      const std::vector<double>& constants = {}) {
  std::vector<View> arguments;
  arguments.reserve(x.size() + statistics.size());
  for (float& value : x) arguments.push_back(View::dense(&value, DType::float32, {1}));
  for (double& value : statistics) arguments.push_back(View::dense(&value, DType::float64, {1}));
  float y = NAN;
  map(cpu_backend(), formula, View::dense(&y, DType::float32, {1}), arguments, constants);
  return y;
}

// y = x less the sum of x w over some dimensions, and the sum of x y over others.
TEST(Maps, FusedOnesGiveWhatPlainLoopsDoWithTheSameBitsOnAnyThreads) {
  constexpr std::array<Index, 8> lengths{1, 3, 10, 16, 37, 128, 300, 5000};
  Views blocks(1);
  for (int trial = 0; trial < 40; ++trial) {
    Dims shape;
    while (volume(shape) < 100 || volume(shape) > 100000) {
      shape = {lengths[blocks.between(0, 7)], lengths[blocks.between(0, 7)],
               lengths[blocks.between(0, 7)]};
    }
    const auto some_dims = [&] {
      Dims part = shape;
      for (int d = 0; d < 3; ++d) part[d] = blocks.between(0, 1) == 0 ? 1 : part[d];
      return part;
    };
    const View x = blocks.add(trial % 4 == 0 ? DType::bfloat16 : DType::float32, shape);
    const View w = blocks.add(x.dtype, some_dims());
    const View sums = blocks.add(DType::float64, some_dims());
    const View y = blocks.add(DType::float32, shape);
    const View dots = blocks.add(DType::float64, some_dims());
    const std::vector<MapStep> steps{{.formula = Formula::mul, .result = 2, .arguments = {0, 1}},
                                     {.formula = Formula::sub, .result = 3, .arguments = {0, 2}},
                                     {.formula = Formula::mul, .result = 4, .arguments = {0, 3}}};
    const int threads = omp_get_max_threads();
    omp_set_num_threads(3);
    map(cpu_backend(), steps, {x, w, sums, y, dots});
    const std::array on_three{bytes_of(sums), bytes_of(y), bytes_of(dots)};
    omp_set_num_threads(1);
    map(cpu_backend(), steps, {x, w, sums, y, dots});
    omp_set_num_threads(threads);
    SCOPED_TRACE(to_text(shape) + to_text(w.shape) + to_text(sums.shape) + to_text(dots.shape));
    EXPECT_TRUE(on_three == (std::array{bytes_of(sums), bytes_of(y), bytes_of(dots)}));

    const auto expect_sums = [&](const View& got, const View& a, const View& b) {
      std::vector<double> wanted(got.size());
      std::vector<double> sizes(got.size());
      const Dims strides = got.stretched(shape).strides;
      for_each_index(shape, [&](const Dims& index) {
        const double term = element_of(a, index) * element_of(b, index);
        wanted[dot(index, strides)] += term;
        sizes[dot(index, strides)] += std::abs(term);
      });
      for (Index i = 0; i < got.size(); ++i) ASSERT_NEAR(got.load(i), wanted[i], 1e-6 * sizes[i]);
    };
    expect_sums(sums, x, w);
    expect_sums(dots, x, y);
    Index wrong = 0;
    for_each_index(shape, [&](const Dims& index) {
      const float wanted =
          static_cast<float>(element_of(x, index)) - static_cast<float>(element_of(sums, index));
      wrong += element_of(y, index) == wanted ? 0 : 1;
    });
    EXPECT_EQ(wrong, 0);
  }
}

TEST(Maps, AResultThatIsStreamedIsWholeAndMendedToo) {
  const Dims shape{(1 << 20) + 21};
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Scratch x(cpu_backend(), dtype, shape);
    const Scratch y(cpu_backend(), dtype, shape);
    count_up(cpu_backend(), x.view, 0, {1});
    x.view.store(5000, 0x1p126);
    fill(cpu_backend(), y.view, NAN);
    map(cpu_backend(), Formula::mul3, y.view, {x.view}, {8, 0.0625});
    Index wrong = 0;
    for (Index i = 0; i < shape[0]; ++i) wrong += y.view.load(i) == x.view.load(i) / 2 ? 0 : 1;
    EXPECT_EQ(wrong, 0);
  }
}

TEST(Maps, StreamedWeightsAreThoseOfAShortRow) {
  const Dims shape{300, 4096 + 16};
  Views blocks(3);
  const View x = blocks.add(DType::float32, shape);
  const View totals = blocks.add(DType::float64, {shape[0], 1});
  const View y = blocks.add(DType::float32, shape);
  const View row = blocks.add(DType::float32, {1, shape[1]});
  // Its power overflows, and the factor brings it back.
  x.store(7 * shape[1] + 100, 95);
  map(cpu_backend(), Formula::softmax, y, {x, totals}, {1e-10});
  Index wrong = 0;
  for (Index r = 0; r < shape[0]; ++r) {
    const Range own{r, r + 1};
    map(cpu_backend(), Formula::softmax, row, {x.narrowed(0, own), totals.narrowed(0, own)},
        {1e-10});
    wrong += bytes_of(row) == bytes_of(y.narrowed(0, own)) ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_TRUE(std::isfinite(y.load(7 * shape[1] + 100)));
}

TEST(Maps, Float32LosesNothingThatFloat64Keeps) {
  // An overflow on the way, a constant that float32 lacks, and a statistic's last digits.
  EXPECT_EQ(float_result_of(Formula::mul3, {0x1p100F, 0x1p100F, 0x1p-90F}), 0x1p110F);
  EXPECT_EQ(float_result_of(Formula::mul, {0x1p100F}, {}, {0x1p-160}), 0x1p-60F);
  EXPECT_FLOAT_EQ(float_result_of(Formula::softmax, {-0x1p30F}, {-0x1p30 + std::log(4.0)}, {1}),
                  0.25F);

  EXPECT_EQ(float_result_of(Formula::softmax, {-95}, {0}, {1}), std::exp(-95.0F));  // subnormal

  std::vector<float> x(1000, 0.1F);
  double sum = NAN;
  const View all = View::dense(x.data(), DType::float32, {1000});
  map(cpu_backend(), Formula::mul, View::dense(&sum, DType::float64, {1}), {all}, {1e-3});
  EXPECT_DOUBLE_EQ(sum, 0.1F);
  x.assign(1000, 0x1p100F);
  map(cpu_backend(), Formula::mul, View::dense(&sum, DType::float64, {1}), {all, all});
  EXPECT_EQ(sum, 1000 * 0x1p200);
}

TEST(Maps, NormsOfDataBeyondTheRangeOfFloat32SquaresPass) {
  for (const char* op : {R"("layer_norm", "params": {"eps": 0})",
                         R"("rms_norm", "params": {"eps": 0})", R"("vector_norm")"}) {
    for (const double size : {1e-30, 1e30}) {
      const Planned planned(fmt::format(
          R"({{"op": {0}, "inputs": {{"x": {{"shape": [2, 2], "values": [[{1}, {2}], [{2}, 0]]}}}}}})",
          op, size, -3 * size));
      EXPECT_EQ(failures(planned.run()), "") << op << size;
    }
  }
}

TEST(Maps, WhatUnderflowsOnTheWayIsNoFalseAlarm) {
  for (
      const char* json :
      {R"({"op": "rms_norm", "inputs": {"x": {"values": [[1e-20, 3e-20]]}, "w": {"fill": 1e25}},
            "outputs": {"y": {"values": [[0, 1e-25]]}}})",
       R"({"op": "rms_norm", "params": {"eps": 1e-19}, "outputs": {"y": {"values": [[1e-21, 3e-21]]}},
            "inputs": {"x": {"values": [[1e-12, 3e-12]]}, "w": {"fill": 1e-20}}})",
       R"({"op": "layer_norm", "inputs": {"x": {"values": [[1e-42, 3e-42, 0], [0, 2e-43, 0]]}},
            "outputs": {"y": {"fill": 1e30}}})",
       R"({"op": "softmax", "inputs": {"x": {"values": [0, -100]}},
            "outputs": {"y": {"values": ["inf", 1]}}})"}) {
    EXPECT_EQ(failures(Planned(json).run()), "") << json;
  }
}

TEST(Maps, AStatedToleranceGetsFloat64Arithmetic) {
  for (const char* op : {"gelu", "tanh", "layer_norm", "softmax"}) {
    const Planned planned(fmt::format(R"({{"op": "{}", "tolerance": {{"atol": 0, "rtol": 1e-7}},
                                          "inputs": {{"x": {{"shape": [64, 64]}}}}}})",
                                      op));
    EXPECT_EQ(failures(planned.run()), "") << op;
  }
}

// The bounds allow a function 4 units in the last place.
TEST(Maps, TheVectorLibraryKeepsToItsStatedError) {
  constexpr Index count = 1 << 14;
  std::vector<float> x(count);
  std::vector<float> y(count);
  const auto worst_of = [&](Formula formula, double least, double most, double (*exact)(double)) {
    for (Index i = 0; i < count; ++i)
      x[i] = static_cast<float>(least + (most - least) * (static_cast<double>(i) + 0.3) / count);
    map(cpu_backend(), formula, View::dense(y.data(), DType::float32, {count}),
        {View::dense(x.data(), DType::float32, {count})});
    double worst = 0;
    for (Index i = 0; i < count; ++i) {
      const double wanted = exact(x[i]);
      worst = std::max(worst, std::abs(y[i] - wanted) / std::ldexp(0x1p-23, std::ilogb(wanted)));
    }
    return worst;
  };
  const auto activation = [](std::string_view name) {
    Formula found = Formula::identity;
    int row = 0;
    for_each_activation<double>([&](const Activation& each, auto, auto) {
      if (each.name == name) found = {Formula::activation, row};
      ++row;
    });
    return found;
  };
  EXPECT_LE(worst_of(activation("exp"), -87, 88, std::exp), 4);
  EXPECT_LE(worst_of(activation("log"), 0, 30, std::log), 4);
  EXPECT_LE(worst_of(activation("tanh"), -10, 10, std::tanh), 4);
  const auto gelu = [](double at) { return at * std::erfc(-at / std::sqrt(2.0)) / 2; };
  EXPECT_LE(worst_of(Formula::gelu, 0, 6, gelu), 4);
}

// The fast path knows the op only by its maps, so a change to those could lose it unnoticed.
TEST(Maps, BothPassesOfALayerNormTakeTheFastPath) {
  const Planned planned(R"({"op": "layer_norm", "inputs": {"x": {"shape": [5, 70]}}})");
  ASSERT_EQ(planned.plan.forward.size(), 1);
  ASSERT_EQ(planned.plan.backward.size(), 1);
  const StepRequest& step = *planned.plan.steps[0].request;
  const Op op =
      step.op->describe({step.params, {{"x", "", Dims{5, 70}}, {"w", "", {}}, {"b", "", {}}}});
  Views blocks(2);
  std::vector<View> views;  // each operand, and then its gradient
  for (const Operand& operand : op.operands) {
    const Dims shape{operand.has_loop(0) ? 5 : 1, operand.has_loop(1) ? 70 : 1};
    for (int i = 0; i < 2; ++i)
      views.push_back(blocks.add(operand.dtype.value_or(DType::float32), shape));
  }
  const auto place_of = [](Slot slot) { return 2 * slot.operand + (slot.gradient ? 1 : 0); };
  for (const std::vector<Kernel>* pass : {&op.forward, &op.backward}) {
    std::vector<MapStep> steps;
    for (const Kernel& kernel : *pass) {
      MapStep& own = steps.emplace_back(kernel.map.value());
      own.result = place_of(kernel.writes[0]);
      std::ranges::transform(kernel.reads, std::back_inserter(own.arguments), place_of);
    }
    std::vector<MapCall> calls = calls_of(steps, views, /*allows_float32=*/true);
    EXPECT_TRUE(cpu::run_as_layer_norm(calls));
    std::swap(calls[3].views[2], calls[3].views[3]);
    EXPECT_FALSE(cpu::run_as_layer_norm(calls));
  }
}

}  // namespace
}  // namespace distop
