#include "kernels/cuda/backend.hpp"

#include <optional>

#include "core/error.hpp"
#include "kernels/compute.hpp"
#include "kernels/cuda/convolver.hpp"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/tables.hpp"

namespace distop::cuda {
namespace {

template <auto Allocate>
void* acquire(Index bytes) {
  void* memory = nullptr;
  const cudaError_t status = Allocate(&memory, bytes);
  if (status != cudaErrorMemoryAllocation) {
    check(status, "allocating memory");
    return memory;
  }
  cudaGetLastError();  // the pool frees its spare memory and tries again
  return nullptr;
}

// Returns the GPU's number.
int select_device(int index_on_node) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    fail(Code::runtime, "", "no GPU is usable: {}.",
         status == cudaSuccess ? "none was found" : cudaGetErrorString(status));
  }
  check(cudaSetDevice(index_on_node % count), "choosing a GPU");
  return index_on_node % count;
}

// It refuses a GPU that is too old.
std::string name_of_device(int number) {
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, number), "reading the GPU's properties");
  if (10 * device.major + device.minor < DISTOP_OLDEST_GPU) {
    fail(Code::runtime, "",
         "the GPU {} (sm_{}{}) is older than sm_{}, the oldest that this build has kernels for.",
         static_cast<const char*>(device.name), device.major, device.minor, DISTOP_OLDEST_GPU);
  }
  return static_cast<const char*>(device.name);
}

cudaDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::float64: return CUDA_R_64F;
    case DType::float16: return CUDA_R_16F;
    case DType::bfloat16: return CUDA_R_16BF;
    case DType::float32: return CUDA_R_32F;
    case DType::int32:
    case DType::int64:
    case DType::boolean: break;  // no op that multiplies takes integers
  }
  DISTOP_UNREACHABLE();
}

Index longest_row(const Stencil& stencil) {
  Index longest = 1;
  for (Index row = 0; row < stencil.rows(); ++row)
    longest = std::max(longest, stencil.first[row + 1] - stencil.first[row]);
  return longest;
}

// All work goes to one stream. So device memory that returns to the pool can be handed out again at
// once: whatever uses it next runs after whatever used it last.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options)
      : device_(select_device(options.index_on_node)),
        device_name_(name_of_device(device_)),
        tf32_(options.tf32) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    stream_.reset(stream);
    cublasHandle_t blas = nullptr;
    check(cublasCreate(&blas), "starting");
    blas_.reset(blas);
    check(cublasSetStream(blas, stream), "setting the stream");
    // Otherwise parts of a 16-bit product may be summed in 16 bits.
    check(cublasSetMathMode(blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
          "setting the math mode");
    if (options.cudnn) convolver_.emplace(stream, memory_, options);
  }

  ~CudaBackend() override { cudaStreamSynchronize(stream_.get()); }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  std::string name() const override { return "cuda"; }
  std::string description() const override {
    int runtime = 0;
    int blas = 0;
    check(cudaRuntimeGetVersion(&runtime), "asking for its version");
    check(cublasGetVersion(blas_.get(), &blas), "asking for its version");
    const std::size_t dnn = cudnnGetVersion();
    return fmt::format(
        "{}, CUDA {}.{}, cuBLAS {}.{}, {}{}", device_name_, runtime / 1000, runtime % 1000 / 10,
        blas / 10000, blas % 10000 / 100,
        convolver_ ? fmt::format("cuDNN {}.{}", dnn / 10000, dnn % 10000 / 100) : "no cuDNN",
        tf32_ ? ", TF32" : "");
  }
  bool on_host() const override { return false; }
  Words arithmetic_variables() const override {
    return {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION",
            "CUBLAS_EMULATE_DOUBLE_PRECISION", "CUBLAS_EMULATION_STRATEGY",
            "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT"};
  }

  // It can fail only on a GPU that is lost, which the first thread reports.
  void attach_thread() noexcept override { cudaSetDevice(device_); }
  // An ordinary error is reported once. One that has spoiled the context, such as an illegal
  // address, comes back from every call.
  std::string why_lost() override {
    if (cudaStreamSynchronize(stream_.get()) == cudaSuccess) return "";
    cudaGetLastError();
    const cudaError_t status = cudaStreamSynchronize(stream_.get());
    return status == cudaSuccess ? "" : cudaGetErrorString(status);
  }
  void suspend_tf32(bool suspended) override { tf32_suspended_ = suspended; }

  Pool& memory() override { return memory_; }
  Pool& staging() override { return staging_; }
  void upload(std::byte* to, const std::byte* from, Index bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_.get()),
          "copying to the GPU");
  }
  void download(std::byte* to, const std::byte* from, Index bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_.get()),
          "copying from the GPU");
  }
  void synchronize() override { check(cudaStreamSynchronize(stream_.get()), "running kernels"); }

  const std::byte* table(std::span<const std::byte> bytes) override {
    return tables_.on_device(*this, bytes);
  }

  void copy(const View& from, const View& to) override {
    if (from.dtype == to.dtype && from.is_dense() && to.is_dense()) {
      return check(
          cudaMemcpyAsync(to.data, from.data, to.bytes(), cudaMemcpyDeviceToDevice, stream_.get()),
          "copying on the GPU");
    }
    if (from.dtype == to.dtype && is_integer(to.dtype)) return copy_integers(queue(), from, to);
    distop::map(*this, Formula::identity, to, {from});
  }
  void add(const View& from, const View& to) override {
    distop::map(*this, Formula::add, to, {from, to});
  }
  void fill(const View& to, double value) override {
    cuda::map(queue(), {.views = {to}, .constants = {value}});
  }
  void map(std::span<const MapCall> calls) override {
    for (const MapCall& call : calls) cuda::map(queue(), call);
  }

  void take(const View& from, const View& to, const std::vector<Stencil>& stencils,
            double outside) override {
    cuda::take(queue(), StandIn(*this, from, to.dtype, false).loaded(), to, taps_of(stencils),
               outside);
  }
  void resample(const View& from, const View& to, const std::vector<Stencil>& stencils) override {
    if (std::ranges::count(stencils, false, &Stencil::is_identity) > most_resampled_dims)
      return resample_in_turn(from, to, stencils);
    Index most_taps = 1;
    for (const Stencil& stencil : stencils) most_taps *= longest_row(stencil);
    cuda::resample(queue(), StandIn(*this, from, to.dtype, false).loaded(), to, taps_of(stencils),
                   most_taps);
  }
  void count_up(const View& to, Index first, const Dims& steps) override {
    cuda::count_up(queue(), to, first, steps);
  }
  void scan(const ScanCall& call) override { cuda::scan(queue(), call); }
  void lookup(const LookupCall& call) override { cuda::lookup(queue(), call); }
  void lookup_backward(const LookupCall& call) override {
    const StandIn sums(*this, call.table, accumulator_of(call.y.dtype), false);
    fill(sums.view(), 0);
    LookupCall adding = call;
    adding.table = sums.view();
    cuda::lookup_backward(queue(), adding);
    sums.write_back();
  }
  // cuDNN's pooling has no dilation, and treats ties and padding otherwise than PyTorch.
  void max_pool(const PoolCall& call) override { cuda::max_pool(queue(), call); }
  void max_pool_backward(const PoolCall& call) override { cuda::max_pool_backward(queue(), call); }

  void conv(const ConvCall& call) override {
    bool done = false;
    if (convolver_) {
      with_dense_operands(*this, call, call.y.dtype, conv_alignment, [&](const ConvCall& dense) {
        done = convolver_->run(dense, uses_tf32(dense.y.dtype));
      });
    }
    if (!done) cuda::conv(queue(), call);
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and is asked for c' = b' a'.
  void gemm(const GemmCall& call) override {
    const bool wide = call.dtype == DType::float64;
    const std::array<double, 2> wide_factors{call.factor, call.adds ? 1.0 : 0.0};
    const std::array<float, 2> factors{static_cast<float>(call.factor), call.adds ? 1.0F : 0.0F};
    const auto factor = [&](int i) {
      return wide ? static_cast<const void*>(&wide_factors[i]) : &factors[i];
    };
    const auto turn = [](const Matrix& matrix) {
      return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const cudaDataType_t type = data_type(call.dtype);
    const cublasComputeType_t single =
        uses_tf32(call.dtype) ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check(cublasGemmStridedBatchedEx_64(blas_.get(), turn(call.b), turn(call.a), call.n, call.m,
                                        call.k, factor(0), call.b.data, type, call.b.leading,
                                        call.b.batch_stride, call.a.data, type, call.a.leading,
                                        call.a.batch_stride, factor(1), call.c.data, type,
                                        call.c.leading, call.c.batch_stride, call.batch,
                                        wide ? CUBLAS_COMPUTE_64F : single, CUBLAS_GEMM_DEFAULT),
          "multiplying matrices");
  }

  void weigh(const WeightsCall& call) override { cuda::weigh(queue(), call); }
  void weigh_backward(const WeightsCall& call) override { cuda::weigh_backward(queue(), call); }

 private:
  bool uses_tf32(DType dtype) const { return tf32_ && !tf32_suspended_ && dtype == DType::float32; }

  Queue queue() { return {stream_.get(), memory_}; }

  // One dimension first, and then the others. Nothing is rounded to 16 bits in between.
  void resample_in_turn(const View& from, const View& to, std::vector<Stencil> others) {
    const auto dim = std::ranges::find(others, false, &Stencil::is_identity) - others.begin();
    std::vector<Stencil> first(others.size());
    std::swap(first[dim], others[dim]);
    Dims shape = from.shape;
    shape[dim] = to.shape[dim];
    const Scratch between(*this, accumulator_of(to.dtype), shape);
    resample(from, between.view, first);
    const StandIn result(*this, to, between.view.dtype, false);
    resample(between.view, result.view(), others);
    result.write_back();
  }

  TapsByDim taps_of(const std::vector<Stencil>& stencils) {
    std::vector<std::byte> bytes;
    const auto append = [&](const auto& values) {
      const std::span more = std::as_bytes(std::span(values));
      bytes.insert(bytes.end(), more.begin(), more.end());
    };
    for (const Stencil& stencil : stencils) {
      append(stencil.first);
      append(stencil.source);
      append(stencil.weight);
    }
    const std::byte* next = table(bytes);
    const auto place = [&]<typename T>(const std::vector<T>& values) {
      return reinterpret_cast<const T*>(std::exchange(next, next + values.size() * sizeof(T)));
    };
    TapsByDim taps{};
    for (std::size_t d = 0; d < stencils.size(); ++d) {
      const Stencil& stencil = stencils[d];
      if (!stencil.is_identity())
        taps[d] = {place(stencil.first), place(stencil.source), place(stencil.weight)};
    }
    return taps;
  }

  // A queued kernel or copy may still use the memory. If freeing fails, the next call that is
  // checked fails too.
  template <auto Free>
  void release(void* memory) {
    cudaStreamSynchronize(stream_.get());
    Free(memory);
  }

  int device_;
  std::string device_name_;
  bool tf32_;
  bool tf32_suspended_ = false;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Pool memory_{"GPU", acquire<cudaMalloc>, [this](void* memory) { release<cudaFree>(memory); }};
  Pool staging_{"pinned host", acquire<cudaMallocHost>,
                [this](void* memory) { release<cudaFreeHost>(memory); }};
  Tables tables_;
  std::optional<Convolver> convolver_;
};

}  // namespace
}  // namespace distop::cuda

distop::Backend* distop_make_cuda_backend(const distop::CudaOptions& options, std::string& reason) {
  try {
    return new distop::cuda::CudaBackend(options);
  } catch (const std::exception& error) {
    reason = error.what();
    return nullptr;
  }
}
