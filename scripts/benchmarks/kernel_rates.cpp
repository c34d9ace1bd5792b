// Times single kernels on tensors far larger than any cache, against a copy of the same size. It
// checks no result.
// Usage: kernel-rates cuda|cpu [ROWS]

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>

#include "kernels/compute.hpp"
#include "kernels/cpu/cpu.hpp"
#include "kernels/cuda_module.hpp"

namespace distop {
namespace {

constexpr Index width = 4096;

class Bench {
 public:
  Bench(Backend& backend, DType dtype, Index rows)
      : backend_(backend),
        x_(noise(dtype, {rows, width})),
        dy_(noise(dtype, {rows, width})),
        y_(noise(dtype, {rows, width})),
        w_(noise(dtype, {1, width})),
        by_row_(noise(DType::float64, {rows, 1})),
        sums_(noise(DType::float64, {rows, 1})) {}

  void run() {
    fmt::print("{} {}\n", name_of(x_.dtype), to_text(x_.shape));
    time("copy", {x_, y_}, [&] { copy(backend_, x_, y_); });
    time_maps();
    time_reductions();
    time_moves();
    time_windows();
  }

 private:
  View noise(DType dtype, const Dims& shape) {
    const Scratch indices(backend_, DType::float64, shape);
    count_up(backend_, indices.view, 0, indices.view.strides);
    const View& view = memory_.emplace_back(backend_, dtype, shape).view;
    map(backend_, Formula::sine, view, {indices.view}, {0.7});
    return view;
  }

  // `touched` is what it must read or write once. The first call sets the rate to compare with.
  void time(std::string_view name, const std::vector<View>& touched,
            const std::function<void()>& kernel) {
    constexpr int calls = 4;
    std::array<double, 5> seconds{};
    for (double& each : seconds) {
      backend_.synchronize();
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) kernel();
      backend_.synchronize();
      each =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
    }
    std::ranges::sort(seconds);
    const double median = seconds[seconds.size() / 2];
    Index bytes = 0;
    for (const View& view : touched) bytes += view.bytes();
    const double rate = static_cast<double>(bytes) / median;
    copy_rate_ = copy_rate_.value_or(rate);
    fmt::print("  {:<28} {:9.3f} ms {:7.0f} GB/s {:4.0f}%\n", name, 1e3 * median, rate / 1e9,
               100 * rate / *copy_rate_);
  }

  void time_map(std::string_view name, Formula formula, const View& result,
                const std::vector<View>& arguments, const std::vector<double>& constants = {},
                Reduce reduce = Reduce::sum) {
    std::vector<View> touched = arguments;
    touched.push_back(result);
    time(name, touched, [&] { map(backend_, formula, result, arguments, constants, reduce); });
  }

  void time_maps() {
    const View& row = by_row_;
    time("fill", {y_}, [&] { fill(backend_, y_, 1); });
    time_map("mul", Formula::mul, y_, {x_, dy_});
    time_map("add a bias", Formula::add, y_, {x_, w_});
    time_map("gelu", Formula::gelu, y_, {x_});
    time_map("gelu gradient", Formula::gelu_grad, y_, {x_, dy_});
    time_map("softmax", Formula::softmax, y_, {x_, row}, {1});
    time_map("normalize", Formula::normalize, y_, {x_, row, row, w_, w_});
    time_map("normalize's gradient", Formula::normalize_grad, y_,
             {x_, row, row, dy_, row, row, w_});
  }

  void time_reductions() {
    const View scalar = sums_.part({0, 0}, {1, 1});
    time_map("sum of rows", Formula::identity, sums_, {x_});
    time_map("sum of columns", Formula::identity, w_, {x_});
    time_map("sum of all", Formula::identity, scalar, {x_});
    time_map("variance of rows", Formula::squared_deviation, sums_, {x_, by_row_}, {1});
    time_map("logsumexp of rows", Formula::identity, sums_, {x_}, {}, Reduce::logsumexp);
    time_map("a norm's weight gradient", Formula::normalized_dot, w_, {x_, by_row_, by_row_, dy_},
             {1, 1});
    time_map("bce_with_logits_loss", Formula::bce_logits, scalar, {x_, dy_}, {1});
    time("cumsum of rows", {x_, y_}, [&] { scan(backend_, x_, scalar, y_, 1, Towards::end); });
    time("cumsum of columns", {x_, y_}, [&] { scan(backend_, x_, scalar, y_, 0, Towards::end); });
  }

  void time_moves() {
    const Index rows = x_.shape[0];
    const View from = x_.part({0, 0}, {rows, width / 2});
    const View to = View::dense(y_.data, y_.dtype, from.shape);
    time("pack half of each row", {from, to}, [&] { copy(backend_, from, to); });
    const View turned = View::dense(y_.data, y_.dtype, {width, rows});
    time("transpose", {x_, y_}, [&] { copy(backend_, x_.reordered({1, 0}), turned); });
  }

  void time_windows() {
    constexpr Index side = 256;
    const Index channels = x_.size() / (side * side);
    const View large = View::dense(x_.data, x_.dtype, {1, channels, side, side});
    const View large_result = View::dense(y_.data, y_.dtype, large.shape);
    const View small = View::dense(dy_.data, dy_.dtype, {1, channels, side / 2, side / 2});
    const Scratch choice(backend_, DType::int32, small.shape);
    const std::vector<Window> windows(2, {.kernel = 3, .stride = 2, .before = 1});
    time("max_pool", {large, small, choice.view},
         [&] { max_pool(backend_, Pass::forward, large, small, choice.view, windows); });
    time("max_pool's gradient", {large, small, choice.view}, [&] {
      max_pool(backend_, Pass::backward_data, large_result, small, choice.view, windows);
    });

    Stencil doubling;
    Stencil shifting;
    for (Index output = 0; output < side; ++output) {
      doubling.add_row();
      doubling.add_tap(output / 2, 0.75);
      doubling.add_tap(std::clamp<Index>(output / 2 + (output % 2 == 0 ? -1 : 1), 0, side / 2 - 1),
                       0.25);
      shifting.add_row();
      if (output > 0) shifting.add_tap(output - 1, 1);
    }
    const Stencil halving = transposed(doubling, side / 2);
    time("pad", {large, large_result}, [&] {
      take(backend_, large, large_result, {{}, {}, shifting, shifting}, 0);
    });
    time("upsample", {small, large}, [&] {
      resample(backend_, small, large_result, {{}, {}, doubling, doubling});
    });
    time("upsample's gradient", {small, large}, [&] {
      resample(backend_, large, small, {{}, {}, halving, halving});
    });
  }

  Backend& backend_;
  std::deque<Scratch> memory_;
  View x_;
  View dy_;
  View y_;
  View w_;
  View by_row_;
  View sums_;
  std::optional<double> copy_rate_;
};

}  // namespace
}  // namespace distop

int main(int count, char** words) try {
  using namespace distop;  // NOLINT(google-build-using-namespace)
  const std::vector<std::string> arguments(words + 1, words + count);
  const Index rows = arguments.size() == 2 ? std::stoll(arguments[1]) : 1 << 15;
  if (arguments.empty() || (arguments[0] != "cuda" && arguments[0] != "cpu") || rows < 16) {
    fmt::print(stderr, "Usage: kernel-rates cuda|cpu [ROWS, at least 16]\n");
    return 2;
  }
  const auto ignore = [](const std::string&) {};
  const std::unique_ptr<Backend> backend = arguments[0] == "cpu"
                                               ? make_cpu_backend(1)
                                               : load_cuda_backend({.log = ignore, .warn = ignore});
  fmt::print("{}\n", backend->description());
  for (const DType dtype : {DType::float32, DType::bfloat16}) Bench(*backend, dtype, rows).run();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "kernel-rates: {}\n", error.what());  // NOLINT(bugprone-exception-escape)
  return 3;
}
