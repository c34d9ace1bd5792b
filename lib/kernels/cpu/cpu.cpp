#include "kernels/cpu/cpu.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "core/text.hpp"
#include "kernels/compute.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/cpu/onednn.hpp"
#include "kernels/elements.hpp"

namespace distop {
namespace {

void* acquire(Index bytes) {
  constexpr Index huge_page = 2 << 20;
  if (bytes < huge_page) return std::aligned_alloc(64, bytes);
  void* memory = std::aligned_alloc(huge_page, bytes);
  if (memory != nullptr) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

// A matrix as it lies in memory.
View storage_of(const GemmCall& call, const Matrix& matrix, Index rows, Index columns) {
  if (matrix.transposed) std::swap(rows, columns);
  return {matrix.data,
          call.dtype,
          {call.batch, rows, columns},
          {matrix.batch_stride, matrix.leading, 1},
          {0, 0, 0}};
}

// Few CPUs compute in 16 bits, so those types are widened to float32 around each heavy kernel.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : threads_(threads) {
    omp_set_num_threads(threads);
    cpu::set_blas_threads(threads);
  }

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return counted(threads_, "thread") + ", " + cpu_libraries();
  }
  bool on_host() const override { return true; }
  Words arithmetic_variables() const override {
    return {"DISTOP_TINY_CACHE", "ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"};
  }

  Pool& memory() override { return pool_; }
  Pool& staging() override { return pool_; }
  void upload(std::byte* to, const std::byte* from, Index bytes) override {
    std::copy_n(from, bytes, to);
  }
  void download(std::byte* to, const std::byte* from, Index bytes) override {
    upload(to, from, bytes);
  }
  void synchronize() override {}
  const std::byte* table(std::span<const std::byte> bytes) override { return bytes.data(); }

  void copy(const View& from, const View& to) override { cpu::copy(from, to, false); }
  void add(const View& from, const View& to) override { cpu::copy(from, to, true); }
  void fill(const View& to, double value) override {
    View constant = View::dense(&value, DType::float64, to.shape);
    constant.strides = Dims::filled(to.shape.size(), 0);
    copy(constant, to);
  }
  void map(std::span<const MapCall> calls) override { cpu::map(calls); }
  void take(const View& from, const View& to, const std::vector<Stencil>& stencils,
            double outside) override {
    cpu::take(from, to, stencils, outside);
  }

  void resample(const View& from, const View& to, const std::vector<Stencil>& stencils) override {
    const StandIn result = widened(to);
    cpu::resample(*this, widened(from).loaded(), result.view(), stencils);
    result.write_back();
  }

  void count_up(const View& to, Index first, const Dims& steps) override {
    cpu::parallel_for_each(to.shape, 1, CountElement{to, first, steps});
  }
  void scan(const ScanCall& call) override { cpu::scan(call); }
  void lookup(const LookupCall& call) override { cpu::lookup(call); }
  void lookup_backward(const LookupCall& call) override { cpu::lookup_backward(call); }

  void max_pool(const PoolCall& call) override {
    const StandIn y = widened(call.y);
    cpu::max_pool({widened(call.x).loaded(), y.view(), call.choice, call.windows});
    y.write_back();
  }

  void max_pool_backward(const PoolCall& call) override {
    const StandIn dx = widened(call.x);
    cpu::max_pool_backward({dx.view(), widened(call.y).loaded(), call.choice, call.windows});
    dx.write_back();
  }

  void conv(const ConvCall& call) override {
    if (onednn_.conv(*this, call)) return;
    with_dense_operands(*this, call, accumulator_of(call.y.dtype), 1, [&](const ConvCall& dense) {
      if (!onednn_.conv(*this, dense)) cpu::conv_by_gemm(*this, dense);
    });
  }

  void gemm(const GemmCall& call) override {
    if (!is_16_bit(call.dtype)) {
      if (!cpu::OneDnn::gemm(call)) cpu::gemm(call);
      return;
    }
    const StandIn a = widened(storage_of(call, call.a, call.m, call.k));
    const StandIn b = widened(storage_of(call, call.b, call.k, call.n));
    const StandIn c = widened(storage_of(call, call.c, call.m, call.n));
    const auto matrix = [](const View& view, const Matrix& like) {
      return Matrix{view.data, view.strides[1], view.strides[0], like.transposed};
    };
    gemm({DType::float32, call.batch, call.m, call.n, call.k, matrix(a.loaded(), call.a),
          matrix(b.loaded(), call.b), matrix(call.adds ? c.loaded() : c.view(), call.c),
          call.factor, call.adds});
    c.write_back();
  }

  void weigh(const WeightsCall& call) override { cpu::weigh(call); }
  void weigh_backward(const WeightsCall& call) override { cpu::weigh_backward(call); }

 private:
  StandIn widened(const View& view) { return {*this, view, accumulator_of(view.dtype), false}; }

  int threads_;
  Pool pool_{"host", acquire, [](void* memory) { std::free(memory); }};
  cpu::OneDnn onednn_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads) {
  return std::make_unique<CpuBackend>(threads);
}

std::string cpu_libraries() { return cpu::OneDnn::version() + ", " + cpu::blas_version(); }

}  // namespace distop
