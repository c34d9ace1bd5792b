#include "kernels/cuda/conv_plan.hpp"

#include <algorithm>

namespace distop::cuda {
namespace {

constexpr std::array<Index, 3> tensor_ids = {'x', 'w', 'y'};
constexpr std::array heuristic_modes = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  std::array<cudnnBackendAttributeName_t, 3> tensors;  // x, w, y
  cudnnBackendAttributeName_t convolution;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
};

constexpr std::array<PassNames, 3> pass_names = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

bool is_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::float64: return CUDNN_DATA_DOUBLE;
    case DType::float16: return CUDNN_DATA_HALF;
    case DType::bfloat16: return CUDNN_DATA_BFLOAT16;
    case DType::float32: return CUDNN_DATA_FLOAT;
    case DType::int32:
    case DType::int64:
    case DType::boolean: break;  // no op that multiplies takes integers
  }
  DISTOP_UNREACHABLE();
}

// cuDNN starts at two spatial dimensions, so one is lifted with a height of 1.
Dims lifted(Dims values, int at, Index neutral) {
  if (values.size() == at + 1) values.insert(at, neutral);
  return values;
}

Descriptor describe_tensor(const View& view, Index id) {
  const cudnnDataType_t type = data_type(view.dtype);
  const Dims shape = lifted(view.shape, 2, 1);
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, row_major_strides(shape))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {conv_alignment})
      .finalize("describing a tensor");
  return tensor;
}

// The number of groups follows from the channels of x and w.
Descriptor describe_windows(const ConvCall& call) {
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
  for (const Window& window : call.windows) {
    // Padding that no window reaches changes nothing, and more engines take equal sides.
    const Index needed = call.padding_after(before.size());
    after.push_back(window.before > needed && window.before - needed < window.stride ? window.before
                                                                                     : needed);
    before.push_back(window.before);
    strides.push_back(window.stride);
    dilations.push_back(window.dilation);
  }
  const cudnnDataType_t compute = data_type(accumulator_of(call.y.dtype));
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor windows(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  windows.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &compute)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::max(strides.size(), 2)})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, lifted(strides, 0, 1))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, lifted(dilations, 0, 1))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, lifted(before, 0, 0))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, lifted(after, 0, 0))
      .finalize("describing a convolution");
  return windows;
}

// The graph comes last, after the descriptors that it refers to.
std::vector<Descriptor> describe_graph(const ConvCall& call, const PlanTarget& target) {
  const PassNames& names = pass_names[static_cast<int>(call.pass)];
  std::vector<Descriptor> parts;
  Descriptor operation(names.operation);
  for (const View* view : {&call.x, &call.w, &call.y}) {
    const std::size_t i = parts.size();
    operation.set(names.tensors[i], parts.emplace_back(describe_tensor(*view, tensor_ids[i])));
  }
  operation.set(names.convolution, parts.emplace_back(describe_windows(call)));
  for (const auto& [name, factor] : {std::pair{names.alpha, 1.0}, {names.beta, 0.0}}) {
    const auto single = static_cast<float>(factor);
    call.y.dtype == DType::float64 ? operation.set(name, CUDNN_TYPE_DOUBLE, 1, &factor)
                                   : operation.set(name, CUDNN_TYPE_FLOAT, 1, &single);
  }
  operation.finalize("describing a convolution's pass");
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  if (target.handle != nullptr)
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &target.handle);
  graph.finalize("building a graph");
  parts.push_back(std::move(operation));
  parts.push_back(std::move(graph));
  return parts;
}

// cuDNN fills in descriptors that the caller has made.
std::vector<Descriptor> get_descriptors(const Descriptor& owner, cudnnBackendAttributeName_t name,
                                        cudnnBackendDescriptorType_t type, Index count) {
  std::vector<Descriptor> all;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(all) < count) handles.push_back(all.emplace_back(type).get());
  if (count == 0) return all;
  check(cudnnBackendGetAttribute(owner.get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, &count,
                                 handles.data()),
        "listing engines");
  while (std::ssize(all) > count) all.pop_back();
  return all;
}

// One engine may turn a graph down, or fail, where the next one works. So a `failure` is only
// noted.
bool succeeded(cudnnStatus_t status, cudnnStatus_t& failure) {
  if (status != CUDNN_STATUS_SUCCESS && !is_refusal(status)) failure = status;
  return status == CUDNN_STATUS_SUCCESS;
}

Index get_integer(const Descriptor& owner, cudnnBackendAttributeName_t name, const char* doing) {
  Index value = 0;
  Index count = 0;
  check(cudnnBackendGetAttribute(owner.get(), name, CUDNN_TYPE_INT64, 1, &count, &value), doing);
  return value;
}

std::vector<Descriptor> suggest_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                        [[maybe_unused]] const PlanTarget& target,
                                        cudnnStatus_t& failure) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
#if CUDNN_VERSION >= 90800
  if (target.properties != nullptr)
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.properties);
#endif

  Index count = 0;
  if (!succeeded(cudnnBackendFinalize(heuristics.get()), failure) ||
      !succeeded(cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr),
                 failure)) {
    return {};
  }
  return get_descriptors(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                         CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

// The error bounds of the checks hold for sums of plain products, which FFT and Winograd are not.
bool is_trusted(const Descriptor& engine, DType dtype, bool tf32) {
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  Index count = 0;
  check(cudnnBackendGetAttribute(engine.get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                 CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count, notes.data()),
        "reading an engine's notes");
  const bool may_shorten = tf32 && dtype == DType::float32;
  return std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return dtype != DType::float32 || may_shorten;
    return note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
           note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && note != CUDNN_NUMERICAL_NOTE_FFT &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4 &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6 &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13;
  });
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  check(cudnnBackendCreateDescriptor(type, &made), "making a descriptor");
  owned_.reset(made);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            Index count, const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values), "setting an attribute");
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& other) {
  cudnnBackendDescriptor_t handle = other.get();
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Dims& values) {
  return set(name, CUDNN_TYPE_INT64, values.size(), values.begin());
}

ConvPlans::ConvPlans(const ConvCall& call, const PlanTarget& target)
    : target_(target), dtype_(call.y.dtype), graph_(describe_graph(call, target)) {}

const ConvPlan* ConvPlans::at(std::size_t n) {
  while (n >= plans_.size() && has_candidate()) try_candidate();
  if (plans_.empty()) check(failure_, "planning a convolution (--no-cudnn does without)");
  return n < plans_.size() ? &plans_[n] : nullptr;
}

bool ConvPlans::has_candidate() {
  while (candidates_tried_ == candidates_.size() && heuristics_asked_ < heuristic_modes.size()) {
    const cudnnBackendHeurMode_t mode = heuristic_modes[heuristics_asked_++];
    for (Descriptor& candidate : suggest_engines(graph_.back(), mode, target_, failure_))
      candidates_.push_back(std::move(candidate));
  }
  return candidates_tried_ < candidates_.size();
}

void ConvPlans::try_candidate() {
  const Descriptor& candidate = candidates_[candidates_tried_++];
  const std::vector<Descriptor> engine =
      get_descriptors(candidate, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (!is_trusted(engine.at(0), dtype_, target_.tf32)) return;
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
  if (target_.handle != nullptr)
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &target_.handle);
#if CUDNN_VERSION >= 90800
  if (target_.properties != nullptr)
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target_.properties);
#endif
  if (!succeeded(cudnnBackendFinalize(plan.get()), failure_)) return;
  const Index number = get_integer(engine[0], CUDNN_ATTR_ENGINE_GLOBAL_INDEX, "naming an engine");
  const Index bytes = get_integer(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                  "asking for the workspace's size");
  plans_.push_back({.plan = std::move(plan), .engine = number, .workspace_bytes = bytes});
}

cudnnStatus_t execute(const ConvPlan& plan, cudnnHandle_t handle, const ConvCall& call,
                      void* workspace) {
  const std::array<void*, 3> pointers = {call.x.data, call.w.data, call.y.data};
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3, tensor_ids.data())
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3, pointers.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace)
      .finalize("binding a convolution's tensors");
  return cudnnBackendExecute(handle, plan.plan.get(), pack.get());
}

}  // namespace distop::cuda
