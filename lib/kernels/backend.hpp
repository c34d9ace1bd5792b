#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "kernels/calls.hpp"
#include "kernels/pool.hpp"

namespace distop {

// Memory and local kernels. Calls take effect in order, but possibly after they return. Every
// kernel writes all of its result, and no result is empty.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  // The device and the libraries' versions.
  virtual std::string description() const = 0;
  virtual bool on_host() const = 0;
  // The environment variables by which its libraries' arithmetic can be changed from outside.
  virtual Words arithmetic_variables() const = 0;

  // Lets the calling thread use memory(), as MPI does when it moves a message from there.
  virtual void attach_thread() noexcept {}
  // After a failure: why the device can do nothing more for this process. Empty if it can.
  virtual std::string why_lost() { return ""; }
  // See WithoutTf32.
  virtual void suspend_tf32(bool /*suspended*/) {}

  virtual Pool& memory() = 0;
  // Host memory for upload() and download().
  virtual Pool& staging() = 0;
  // The host side of either may be touched again only after synchronize().
  virtual void upload(std::byte* to, const std::byte* from, Index bytes) = 0;
  virtual void download(std::byte* to, const std::byte* from, Index bytes) = 0;
  virtual void synchronize() = 0;
  // Where kernels can read these bytes, until the next call. The caller keeps them as long.
  virtual const std::byte* table(std::span<const std::byte> bytes) = 0;

  // These two convert between dtypes, and a stride of 0 in `from` repeats.
  virtual void copy(const View& from, const View& to) = 0;
  virtual void add(const View& from, const View& to) = 0;
  virtual void fill(const View& to, double value) = 0;
  // As if one after another. Their shapes differ only by lengths of 1, and one may read what an
  // earlier one writes, through a view with the same data.
  virtual void map(std::span<const MapCall> calls) = 0;
  // Each stencil has at most one tap a row; an element with none becomes `outside`.
  virtual void take(const View& from, const View& to, const std::vector<Stencil>& stencils,
                    double outside) = 0;
  virtual void resample(const View& from, const View& to, const std::vector<Stencil>& stencils) = 0;
  // Each element becomes `first` plus the dot product of its place with `steps`.
  virtual void count_up(const View& to, Index first, const Dims& steps) = 0;
  virtual void scan(const ScanCall& call) = 0;
  virtual void lookup(const LookupCall& call) = 0;
  // A row adds up its tokens in their order, so the result is the same every time.
  virtual void lookup_backward(const LookupCall& call) = 0;
  virtual void max_pool(const PoolCall& call) = 0;
  virtual void max_pool_backward(const PoolCall& call) = 0;
  virtual void conv(const ConvCall& call) = 0;
  virtual void gemm(const GemmCall& call) = 0;
  virtual void weigh(const WeightsCall& call) = 0;
  virtual void weigh_backward(const WeightsCall& call) = 0;

  // See MapsInFloat64.
  bool maps_in_float64() const { return maps_in_float64_; }

 private:
  friend class MapsInFloat64;
  bool maps_in_float64_ = false;
};

// While it lives, and if it is `wanted`, maps compute in float64 whatever their dtype.
class MapsInFloat64 {
 public:
  MapsInFloat64(Backend& backend, bool wanted)
      : backend_(&backend), before_(std::exchange(backend.maps_in_float64_, wanted)) {}
  ~MapsInFloat64() { backend_->maps_in_float64_ = before_; }
  MapsInFloat64(const MapsInFloat64&) = delete;
  MapsInFloat64& operator=(const MapsInFloat64&) = delete;

 private:
  Backend* backend_;
  bool before_;
};

// While it lives, float32 products are true float32, even if the user has allowed TF32. Two must
// not be nested.
class WithoutTf32 {
 public:
  explicit WithoutTf32(Backend& backend) : backend_(&backend) { backend.suspend_tf32(true); }
  ~WithoutTf32() { backend_->suspend_tf32(false); }
  WithoutTf32(const WithoutTf32&) = delete;
  WithoutTf32& operator=(const WithoutTf32&) = delete;

 private:
  Backend* backend_;
};

}  // namespace distop
