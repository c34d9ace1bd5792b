#include "kernels/cpu/onednn.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <dnnl.hpp>
#include <map>
#include <utility>

#include "kernels/compute.hpp"
#include "kernels/cpu/cache.hpp"

namespace distop::cpu {
namespace {

using dnnl::memory;
using Sizes = memory::dims;

// Making a primitive takes about half a millisecond, in which the plain path does this much.
constexpr Index smallest_conv = 1 << 20;
constexpr Index smallest_gemm = 1 << 18;
constexpr std::size_t most_cached = 256;
constexpr int first_spatial = 2;

// Version 3 folded the op descriptor into the primitive descriptor.
template <typename Op, typename... Arguments>
typename Op::primitive_desc describe(const dnnl::engine& engine,
                                     const dnnl::convolution_forward::primitive_desc* hint,
                                     const Arguments&... arguments) {
  constexpr bool forward = std::is_same_v<Op, dnnl::convolution_forward>;
  dnnl::primitive_attr attributes;
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
#if DNNL_VERSION_MAJOR >= 3
  if constexpr (forward) {
    return {engine, arguments..., attributes};
  } else {
    return {engine, arguments..., *hint, attributes};
  }
#else
  if constexpr (forward) {
    return {typename Op::desc(arguments...), attributes, engine};
  } else {
    return {typename Op::desc(arguments...), attributes, engine, *hint};
  }
#endif
}

// One of x, w and y: as it lies in our block, and as the primitive wants it.
struct Operand {
  int role = 0;
  memory ours;
  memory theirs;
  dnnl::reorder reorder;
};

struct Prepared {
  dnnl::primitive primitive;
  std::array<Operand, 3> operands;
  int result = 0;
  bool is_direct = true;  // if not, it unfolds x for a matrix product
};

memory::desc describe_view(const View& view, Index groups = 1) {
  Sizes shape(view.shape.begin(), view.shape.end());
  Sizes strides(view.strides.begin(), view.strides.end());
  if (groups > 1) {
    shape[0] /= groups;
    strides.insert(strides.begin(), strides[0] * shape[0]);
    shape.insert(shape.begin(), groups);
  }
  return {shape, memory::data_type::f32, strides};
}

memory::desc any_format(const memory::desc& ours) {
#if DNNL_VERSION_MAJOR >= 3
  return {ours.get_dims(), memory::data_type::f32, memory::format_tag::any};
#else
  return {ours.dims(), memory::data_type::f32, memory::format_tag::any};
#endif
}

Prepared prepare(const dnnl::engine& engine, const ConvCall& call) {
  Sizes strides;
  Sizes gaps;
  Sizes before;
  Sizes after;
  for (int d = 0; d < std::ssize(call.windows); ++d) {
    strides.push_back(call.windows[d].stride);
    gaps.push_back(call.windows[d].dilation - 1);
    before.push_back(call.windows[d].before);
    after.push_back(call.padding_after(d));
  }
  const std::array ours{describe_view(call.x), describe_view(call.w, call.groups),
                        describe_view(call.y)};
  const memory::desc x = any_format(ours[0]);
  const memory::desc w = any_format(ours[1]);
  const memory::desc y = any_format(ours[2]);
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const auto forward =
      describe<dnnl::convolution_forward>(engine, nullptr, dnnl::prop_kind::forward_training,
                                          direct, x, w, y, strides, gaps, before, after);

  Prepared prepared;
  std::array<memory::desc, 3> theirs;
  std::array<int, 3> roles{};
  if (call.pass == Pass::forward) {
    prepared = {dnnl::convolution_forward(forward), {}, 2};
    theirs = {forward.src_desc(), forward.weights_desc(), forward.dst_desc()};
    roles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  } else if (call.pass == Pass::backward_data) {
    const auto data = describe<dnnl::convolution_backward_data>(engine, &forward, direct, x, w, y,
                                                                strides, gaps, before, after);
    prepared = {dnnl::convolution_backward_data(data), {}, 0};
    theirs = {data.diff_src_desc(), data.weights_desc(), data.diff_dst_desc()};
    roles = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST};
  } else {
    const auto weights = describe<dnnl::convolution_backward_weights>(
        engine, &forward, direct, x, w, y, strides, gaps, before, after);
    prepared = {dnnl::convolution_backward_weights(weights), {}, 1};
    prepared.is_direct =
        std::string_view(weights.impl_info_str()).find("gemm:") == std::string_view::npos;
    theirs = {weights.src_desc(), weights.diff_weights_desc(), weights.diff_dst_desc()};
    roles = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST};
  }
  for (int i = 0; i < 3; ++i) {
    Operand& operand = prepared.operands[i];
    operand = {roles[i], memory(ours[i], engine, nullptr), memory(theirs[i], engine, nullptr), {}};
    operand.reorder = i == prepared.result ? dnnl::reorder(operand.theirs, operand.ours)
                                           : dnnl::reorder(operand.ours, operand.theirs);
  }
  return prepared;
}

Index sample_bytes(const ConvCall& call) {
  return (call.x.bytes() + call.y.bytes()) / call.x.shape[0];
}

// The primitives work on reordered copies. For a few samples at a time those stay in the cache, and
// take little memory. The weights are reordered for each slice, so they must be small beside it.
Index samples_per_slice(const ConvCall& call) {
  const Index bytes_per_thread = cache_bytes() / 4;
  const Index threads = omp_get_max_threads();
  return threads * ceil_div(std::max(bytes_per_thread, 16 * call.w.bytes()), sample_bytes(call));
}

// A weight gradient goes over x and dy once for each block of channels, so it takes large samples
// in bands along their first spatial dimension. This is how many rows of y a band has.
Index rows_per_band(const ConvCall& call, Index samples) {
  const Index rows = call.y.shape[first_spatial];
  if (call.pass != Pass::backward_weights) return rows;
  const Index row_bytes = ceil_div(sample_bytes(call) * samples, rows);
  const Index band_bytes = omp_get_max_threads() * std::max(cache_bytes(), 8 * call.w.bytes());
  // Neighbouring bands both reorder the rows of x that they share.
  const Index fewest = 2 * call.windows[0].reach();
  const Index wanted = std::max(band_bytes / row_bytes, fewest);
  const Index bands = std::max<Index>(rows / wanted, 1);
  return ceil_div(rows, bands);
}

View part_of(const View& view, int d, Range range) {
  return view.narrowed(d, {view.origin[d] + range.start, view.origin[d] + range.stop});
}

ConvCall slice_of(ConvCall call, Range samples, Range rows) {
  const Range needed = call.windows[0].inputs_of(rows);
  const Range held = clip(needed, {0, call.x.shape[first_spatial]});
  call.windows[0].before = held.start - needed.start;
  call.x = part_of(part_of(call.x, 0, samples), first_spatial, held);
  call.y = part_of(part_of(call.y, 0, samples), first_spatial, rows);
  return call;
}

}  // namespace

struct OneDnn::State {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::map<std::vector<Index>, Prepared> cache;

  // With AVX2 the direct kernel of a weight gradient takes no padding along the depth, and the one
  // that steps in has a third of its speed. So that padding goes into a copy of x.
  void conv_with_padded_depth(Backend& backend, ConvCall call) {
    constexpr int depth = first_spatial;
    const Index before = std::exchange(call.windows[0].before, 0);
    Dims shape = call.x.shape;
    shape[depth] = call.windows[0].inputs_of({0, call.y.shape[depth]}).stop;
    const Scratch padded(backend, DType::float32, shape);
    const Index stop = before + call.x.shape[depth];
    fill(backend, padded.view.narrowed(depth, {0, before}), 0);
    distop::copy(backend, call.x, padded.view.narrowed(depth, {before, stop}));
    fill(backend, padded.view.narrowed(depth, {stop, shape[depth]}), 0);
    call.x = padded.view;
    conv(backend, call);
  }

  void conv(Backend& backend, const ConvCall& call) {
    if (cache.size() >= most_cached) cache.clear();
    const std::vector<Index> key = call.key(true);
    auto found = cache.find(key);
    if (found == cache.end()) found = cache.emplace(key, prepare(engine, call)).first;

    Prepared& prepared = found->second;
    const bool pads_depth =
        call.windows.size() == 3 && call.windows[0].before + call.padding_after(0) > 0;
    if (!prepared.is_direct && pads_depth) return conv_with_padded_depth(backend, call);
    const std::array views{&call.x, &call.w, &call.y};
    std::array<Buffer, 3> buffers;
    std::unordered_map<int, memory> arguments;
    for (int i = 0; i < 3; ++i) {
      Operand& operand = prepared.operands[i];
      buffers[i] = backend.memory().take(static_cast<Index>(operand.theirs.get_desc().get_size()));
      operand.ours.set_data_handle(views[i]->data);
      operand.theirs.set_data_handle(buffers[i].get());
      if (i != prepared.result) operand.reorder.execute(stream, operand.ours, operand.theirs);
      arguments.emplace(operand.role, operand.theirs);
    }
    prepared.primitive.execute(stream, arguments);
    Operand& result = prepared.operands[prepared.result];
    result.reorder.execute(stream, result.theirs, result.ours);
    stream.wait();
  }
};

OneDnn::OneDnn() = default;
OneDnn::~OneDnn() = default;

bool OneDnn::conv(Backend& backend, const ConvCall& call) {
  const Index products = call.y.size() * volume(call.w.shape.from(1));
  if (call.y.dtype != DType::float32 || products < smallest_conv) return false;
  if (!state_) state_ = std::make_unique<State>();
  const Index batch = call.x.shape[0];
  const Index step = samples_per_slice(call);
  const Index rows = call.y.shape[first_spatial];
  const Index band = rows_per_band(call, std::min(step, batch));
  std::optional<Scratch> summand;
  for (Index first = 0; first < batch; first += step) {
    for (Index row = 0; row < rows; row += band) {
      ConvCall slice =
          slice_of(call, {first, std::min(first + step, batch)}, {row, std::min(row + band, rows)});
      const bool is_first = first == 0 && row == 0;
      if (!is_first && call.pass == Pass::backward_weights)
        slice.w = summand.emplace(backend, DType::float32, call.w.shape).view;
      state_->conv(backend, slice);
      if (summand) backend.add(summand->view, call.w);
    }
  }
  return true;
}

bool OneDnn::gemm(const GemmCall& call) {
  if (call.dtype != DType::float32 || call.m * call.n * call.k < smallest_gemm) return false;
  for (Index batch = 0; batch < call.batch; ++batch) {
    const auto member = [&](const Matrix& matrix) {
      return reinterpret_cast<float*>(matrix.data) + batch * matrix.batch_stride;
    };
    const dnnl_status_t status = dnnl_sgemm(
        call.a.transposed ? 'T' : 'N', call.b.transposed ? 'T' : 'N', call.m, call.n, call.k,
        static_cast<float>(call.factor), member(call.a), call.a.leading, member(call.b),
        call.b.leading, call.adds ? 1 : 0, member(call.c), call.c.leading);
    dnnl::error::wrap_c_api(status, "oneDNN's matrix product failed.");
  }
  return true;
}

std::string OneDnn::version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("oneDNN {}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace distop::cpu
